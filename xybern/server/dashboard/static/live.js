// Keeps the part of a page marked data-live="seconds" up to date, by asking for the same page again.

const live = () => document.querySelector("[data-live]");

export function keepLive(afterwards) {
  if (!live()) return;
  let shown = live().outerHTML;
  const pause = document.querySelector("[data-pause]");
  const offline = Object.assign(document.createElement("p"), { className: "alert offline", role: "status", hidden: true });
  offline.textContent = "This page has stopped updating. Reload it if this goes on.";
  document.querySelector("main").append(offline);
  if (pause) {
    pause.hidden = false;
    pause.onclick = () => (pause.ariaPressed = pause.ariaPressed === "false");
  }

  async function refresh() {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById(live().id);
    const html = fresh.outerHTML;
    if (html !== shown && !isInUse(live())) {
      shown = html;
      replace(live(), fresh);
    }
    document.getElementById("waiting")?.replaceChildren(page.getElementById("waiting").textContent);
    afterwards();
  }

  async function loop() {
    if (!document.hidden && pause?.ariaPressed !== "false") {
      offline.hidden = await refresh().then(() => true, () => false);
    }
    setTimeout(loop, live().dataset.live * 1000);
  }
  setTimeout(loop, live().dataset.live * 1000);
}

function isInUse(part) {
  const selection = getSelection();
  return part.querySelector(":popover-open, :active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

// The reader keeps their place, and what they have typed.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const typed = part.querySelector("textarea");
  if (typed) fresh.querySelector("textarea")?.replaceWith(typed);
  part.replaceWith(fresh);
  const twin = [...fresh.querySelectorAll("a")].find((link) => link.href === focused?.href);
  (twin ?? focused)?.focus({ preventScroll: true });
}
