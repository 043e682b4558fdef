// Keeps the sidebar and the part of a page marked data-live="seconds" up to date, by asking for the same page again.

const live = () => document.querySelector("[data-live]");
const contentOf = (part) => part.outerHTML.replaceAll(/name="once" value="\w+"/g, ""); // Each copy of a page has its own.

export function keepLive(afterwards) {
  const interval = (live()?.dataset.live ?? 5) * 1000;
  let shown = live() && contentOf(live());
  const pause = document.querySelector("[data-pause]");
  const offline = Object.assign(document.createElement("p"), { className: "alert offline", role: "status", hidden: true });
  document.querySelector("main").append(offline);
  if (pause) {
    pause.hidden = false;
    pause.onclick = () => (pause.ariaPressed = pause.ariaPressed === "false");
  }

  async function refresh() {
    const response = await fetch(live() ? location.href : "/sidebar", { signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // Forms and rows of another workspace or person must never appear under this page's label.
    const [ours, theirs] = [document, page].map(({ body }) => body.dataset.shownTo);
    if (theirs && theirs !== ours) return `This page is of ${ours}, and another tab has changed to ${theirs}. Reload it to follow.`;
    if (!theirs && new URL(response.url).pathname === "/sign-in") return "Your sign-in has ended. Reload this page to sign in again.";
    document.getElementById("mode-now").replaceWith(page.getElementById("mode-now"));
    document.getElementById("waiting")?.replaceChildren(page.getElementById("waiting").textContent);
    if (!live()) return;
    const fresh = page.getElementById(live().id);
    const html = contentOf(fresh);
    if (html !== shown && !isInUse(live())) {
      shown = html;
      replace(live(), fresh);
    }
    afterwards();
  }

  async function loop() {
    if (!document.hidden && pause?.ariaPressed !== "false") {
      const problem = await refresh().catch(() => "This page has stopped updating. Reload it if this goes on.");
      offline.hidden = !problem;
      if (problem && offline.textContent !== problem) offline.textContent = problem;
    }
    setTimeout(loop, interval);
  }
  setTimeout(loop, interval);
}

function isInUse(part) {
  const selection = getSelection();
  return part.querySelector(":popover-open, :active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

// The reader keeps their place. A child marked data-kept never leaves the page, so typing in it is not disturbed.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const kept = part.querySelector(":scope > [data-kept]");
  if (part.querySelector(".lasting[open]")) fresh.querySelector(".lasting")?.setAttribute("open", "");
  if (kept) {
    const children = [...fresh.children];
    const place = children.findIndex((child) => child.matches("[data-kept]"));
    for (const child of part.querySelectorAll(":scope > :not([data-kept])")) child.remove();
    kept.before(...children.slice(0, place));
    kept.after(...children.slice(place + 1));
  } else {
    part.replaceWith(fresh);
  }
  [...live().querySelectorAll("a")].find((link) => link.href === focused?.href)?.focus({ preventScroll: true });
}
