// The Charter's editor: line numbers that follow the text, and links that go to a fault's line.

export function equipEditor() {
  const editor = document.getElementById("editor");
  if (!editor) return;
  const [numbers, text] = editor.querySelectorAll("ol, textarea");
  const fewestRows = 16;

  text.addEventListener("input", () => {
    const count = text.value.split("\n").length;
    text.rows = Math.max(count + 1, fewestRows);
    text.scrollTop = 0;
    if (count !== numbers.children.length) numbers.innerHTML = "<li></li>".repeat(count);
  });

  for (const link of document.querySelectorAll("[data-goto]")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const lines = text.value.split("\n");
      const index = Math.min(link.dataset.goto, lines.length) - 1;
      const start = lines.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
      text.focus({ preventScroll: true });
      text.setSelectionRange(start, start + lines[index].length);
      numbers.children[index].scrollIntoView({ block: "center" });
    });
  }
}
