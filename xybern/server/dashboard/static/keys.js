// Keyboard shortcuts. No single key answers: A or R chooses, and Enter confirms after an optional reason.

const PAUSE = 2000; // After this many milliseconds without a key, a sentence is over.

let armed = null; // This is the key of the chosen answer, since a live update replaces the buttons.

const marked = (attribute, key) => document.querySelector(`[${attribute}="${CSS.escape(key)}"]`);

export function listenForKeys() {
  // The N that opened this page may have begun a word, so the pause runs from now, however long the page took to load.
  if (sessionStorage.getItem("stepped")) sessionStorage.setItem("writing", Date.now());
  sessionStorage.removeItem("stepped");
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const handled = event.target.matches("input:not([type=checkbox]), textarea, select") ? whileTyping(event) : shortcut(event.key.toLowerCase());
    if (handled) event.preventDefault();
  });
  addEventListener("focusout", () => arm(null));
}

export function showChoice() {
  const [reason, choice] = [document.getElementById("reason"), marked("data-arm", armed)];
  if (!reason) return;
  if (!choice) armed = null;
  for (const button of document.querySelectorAll("[data-arm]")) button.classList.toggle("armed", button === choice);
  reason.dataset.hint ??= reason.placeholder;
  reason.placeholder = choice ? `Give a reason if you like, then press Enter to ${choice.value}` : reason.dataset.hint;
}

function whileTyping({ key, target, shiftKey }) {
  const choice = marked("data-arm", armed);
  if (key === "Escape") target.blur();
  if (key !== "Enter" || shiftKey || !choice) return false;
  choice.click();
  return true;
}

// A character that is no shortcut means that someone is writing, in a box that is not there. The rest of their
// sentence must not open and answer another call, so it is ignored, also on the page that its first letter opened.
function shortcut(key) {
  if (key === "escape") sessionStorage.removeItem("writing");
  if (key.length > 1) return false;
  const [choice, target, step] = [marked("data-arm", key), marked("data-key", key), { j: 1, k: -1 }[key]];
  if (!(choice || target || step) || Date.now() - sessionStorage.getItem("writing") < PAUSE) {
    sessionStorage.setItem("writing", Date.now());
    return false;
  }
  if (choice) {
    document.getElementById("reason").focus();
    arm(key);
  } else if (target) {
    if (target.href) sessionStorage.setItem("stepped", key);
    target.focus();
    target.click();
  } else {
    const items = [...document.querySelectorAll("[data-item]")];
    items[Math.max(0, items.indexOf(document.activeElement) + step)]?.focus();
  }
  return true;
}

function arm(key) {
  armed = key;
  showChoice();
}
