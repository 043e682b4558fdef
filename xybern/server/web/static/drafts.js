// What is typed in a form marked data-draft stays in this tab until the form has succeeded.

const { shownTo, address } = document.body.dataset;
const keyOf = (form) => `draft of ${shownTo}: ${form.dataset.draft}`;
const fieldsOf = (form) => [...form.elements].filter((field) => field.name && !field.matches("button, [name=csrf], [name=once], [name=shown_in]"));
const isBox = (field) => field.type === "checkbox";
const entryOf = (field) => (isBox(field) ? [`${field.name}=${field.value}`, field.checked] : [field.name, field.value]);
const save = (form) => sessionStorage.setItem(keyOf(form), JSON.stringify(fieldsOf(form).map(entryOf)));

function restore(form) {
  const draft = new Map(JSON.parse(sessionStorage.getItem(keyOf(form))));
  // A box that was not there when the person chose is left unticked.
  for (const box of draft.size ? fieldsOf(form).filter(isBox) : []) box.checked = draft.get(entryOf(box)[0]) ?? false;
  const changed = fieldsOf(form).filter(({ name, value }) => draft.has(name) && draft.get(name) !== value);
  if (changed.every((field) => field.type === "hidden")) return;
  for (const field of changed) field.value = draft.get(field.name);
  for (const field of changed) field.dispatchEvent(new Event("input"));
  const notice = document.querySelector("[data-restored]");
  if (!notice) return;
  notice.hidden = false;
  notice.querySelector("button").onclick = () => {
    sessionStorage.removeItem(keyOf(form));
    location.reload();
  };
}

// A page that answers a form takes an address that can be fetched, so a reload or Back sends nothing again.
if (address) history.replaceState(null, "", address);

// Every failure shows an alert, and so does the sign-in page when it has interrupted a form.
if (!document.querySelector("[role=alert]")) sessionStorage.removeItem(sessionStorage.getItem("sent"));
sessionStorage.removeItem("sent");

for (const form of document.querySelectorAll("[data-draft]:not([data-given])")) restore(form);
addEventListener("input", ({ target }) => target.form?.dataset.draft && save(target.form));
addEventListener("submit", ({ target, submitter }) => {
  if (!target.dataset.draft) return;
  save(target);
  if (!submitter?.matches("[data-step]")) sessionStorage.setItem("sent", keyOf(target));
});
