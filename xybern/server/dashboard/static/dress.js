// Times in the reader's own zone, and the buttons that need a script.

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const FORMATS = {
  hour: new Intl.DateTimeFormat(undefined, clock),
  clock: new Intl.DateTimeFormat(undefined, { ...clock, second: "2-digit", day: "numeric", month: "short" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" }),
};
const RELATIVE = new Intl.RelativeTimeFormat("en");
const UNITS = [["year", 31557600], ["month", 2629800], ["day", 86400], ["hour", 3600], ["minute", 60]];

function relative(time) {
  const seconds = (time - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  if (unit) return RELATIVE.format(Math.round(seconds / length), unit);
  return seconds > 5 ? "within a minute" : "just now";
}

export function dress() {
  for (const element of document.querySelectorAll("[datetime]")) {
    const time = new Date(element.getAttribute("datetime"));
    const text = FORMATS[element.dataset.style]?.format(time) ?? relative(time);
    if (element.textContent !== text) element.textContent = text;
    element.title = FORMATS.full.format(time);
  }
  for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
    button.hidden = false;
    button.onclick = async () => {
      await navigator.clipboard.writeText(button.previousElementSibling.textContent);
      button.textContent = "Copied";
    };
  }
}
