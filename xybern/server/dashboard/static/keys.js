// Keyboard shortcuts. No single key answers: A or R chooses, and Enter confirms after an optional reason.

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const handled = event.target.matches("input, textarea, select") ? whileTyping(event) : shortcut(event.key.toLowerCase());
    if (handled) event.preventDefault();
  });
  addEventListener("focusout", () => arm(null));
}

function whileTyping({ key, target, shiftKey }) {
  const armed = document.querySelector(".armed");
  if (key === "Escape") target.blur();
  if (key !== "Enter" || shiftKey || !armed) return false;
  armed.click();
  return true;
}

function shortcut(key) {
  const marked = (attribute) => document.querySelector(`[${attribute}="${CSS.escape(key)}"]`);
  const [choice, target] = [marked("data-arm"), marked("data-key")];
  if (choice) {
    document.getElementById("reason").focus();
    arm(choice);
  } else if (target) {
    target.focus();
    target.click();
  } else if (key === "j" || key === "k") {
    const items = [...document.querySelectorAll("[data-item]")];
    items[Math.max(0, items.indexOf(document.activeElement) + (key === "j" ? 1 : -1))]?.focus();
  }
  return choice || target;
}

function arm(choice) {
  for (const button of document.querySelectorAll("[data-arm]")) button.classList.toggle("armed", button === choice);
  const reason = document.getElementById("reason");
  if (!reason) return;
  reason.dataset.hint ??= reason.placeholder;
  reason.placeholder = choice ? `Give a reason if you like, then press Enter to ${choice.value}` : reason.dataset.hint;
}
