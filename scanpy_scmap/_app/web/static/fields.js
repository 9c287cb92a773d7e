// Errors beside their fields, and lists of columns. Names from files are only ever set as text.

export const byId = (id) => document.getElementById(id);
export const form = byId("job");

export function reveal(element) {
  for (let part = element; part !== form; part = part.parentElement) {
    if (part instanceof HTMLDetailsElement) part.open = true;
    part.hidden = false;
  }
}

export function showError({ field, error, choices = [] }) {
  if (!byId(`${field}-error`)) field = "job";
  const control = byId(field === "job" ? "submit" : field);
  const offered = new Set([...(control.options ?? [])].map((option) => option.value));
  control.append(...choices.filter(({ name }) => !offered.has(name)).map((column) => columnOption(column)));
  byId(`${field}-error`).textContent = error;
  reveal(byId(`${field}-error`));
  control.setAttribute("aria-invalid", "true");
  // Advice names controls in quotes, and those may lie in a closed fold.
  const named = [...error.matchAll(/“(.+?)”/g)].map(([, name]) => name);
  for (const label of form.querySelectorAll("label[for]")) {
    if (named.some((name) => label.textContent.startsWith(name)) && !label.closest("[hidden]")) reveal(label);
  }
  return control;
}

export function clearErrors(part) {
  for (const error of part.querySelectorAll(".error")) error.hidden = true;
  for (const control of part.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

function columnOption({ name, n_labels, examples, is_numbers }, { needsNames = false } = {}) {
  const listed = (most) => examples.slice(0, most).join(", ") + (n_labels > most ? ", …" : "");
  const count = `${n_labels.toLocaleString("en")} ${is_numbers ? "number" : "label"}${n_labels === 1 ? "" : "s"}`;
  const option = new Option(`${name || "From the file"} (${count}: ${listed(3)})`, name);
  option.dataset.about = `${count}: ${listed(examples.length)}`;
  option.disabled = needsNames && is_numbers;
  return option;
}

// Fills a list, and hides it if it has nothing to offer.
export function offer(id, options, { blank, chosen }) {
  const select = byId(id);
  select.replaceChildren(...(options.some(({ value }) => value === "") ? [] : [new Option(blank, "")]), ...options);
  byId(`${id}-field`).hidden = !options.length;
  choose(select, chosen ?? "");
}

export function offerColumns(id, columns, settings) {
  offer(id, columns.map((column) => columnOption(column, settings)), settings);
}

export function choose(select, value) {
  if ([...select.options].some((option) => option.value === value && !option.disabled)) select.value = value;
  describeChoice(select);
}

// A closed list has no room for the chosen column's labels.
export function describeChoice(select) {
  if (!select.querySelector("[data-about]")) return;
  byId(`${select.id}-hint`).textContent = select.selectedOptions[0]?.dataset.about ?? "";
}
