// Counts the ticked calls, and ticks all or none of them at once.

export function equipTicks() {
  const button = document.querySelector("[data-tick-all]");
  if (!button) return;
  const boxes = [...button.form.querySelectorAll("[type=checkbox]")];
  const count = () => (document.querySelector("[data-ticked]").textContent = boxes.filter((box) => box.checked).length);
  button.hidden = false;
  button.onclick = () => {
    const all = boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = !all;
    boxes[0].dispatchEvent(new Event("input", { bubbles: true })); // This saves the form's draft.
    count();
  };
  button.form.addEventListener("change", count);
  // Enter on a box would press the form's first button, which rejects.
  for (const box of boxes) box.onkeydown = (event) => event.key !== "Enter";
  addEventListener("pageshow", count);
  count();
}
