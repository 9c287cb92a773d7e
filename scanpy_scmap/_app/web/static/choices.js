// The choices that depend on the files, and on the ticked references.

import { byId, choose, clearErrors, describeChoice, form, offer, offerColumns, reveal, showError } from "./fields.js";
import { send, untilDone } from "./requests.js";
import { Upload } from "./uploads.js";

const TYPES = { blank: "Choose a column", needsNames: true };
const shelved = [...form.querySelectorAll(".shelved[data-inspect]")];
const inspections = new Map();

export const uploads = Object.fromEntries(
  [...form.querySelectorAll(".upload")].map((box) => [box.dataset.field, new Upload(box, onUpload)]),
);

function onUpload({ field, task }) {
  if (field === "query" || field === "reference") {
    uploads[`${field}-labels`].clear();
    offerReading(field, task);
  }
  if (field.startsWith("query")) offerGroups();
  if (field.startsWith("reference")) offerTypes();
  byId("invitation").hidden = Boolean(uploads.query.task);
  summarise();
}

function offerReading(side, cells) {
  byId(`${side}-options`).hidden = !cells || Boolean(cells.is_index);
  clearErrors(byId(`${side}-options`));
  for (const select of byId(`${side}-reading`).querySelectorAll("select")) select.value = "";
  for (const [id, names = []] of [["use", cells?.matrices], ["gene-symbols", cells?.gene_columns]]) {
    offer(`${side}-${id}`, names.map((name) => new Option(name, name)), { blank: "Find out" });
  }
  byId(`${side}-genes-in-field`).hidden = !cells?.may_be_transposed;
}

// Those of a second file come first, and stand in for the cells' own of the same name.
function columnsOf(side, suggestion) {
  const [cells, labels] = [uploads[side].task, uploads[`${side}-labels`].task];
  const added = labels?.columns ?? [];
  const own = (cells?.columns ?? []).filter(({ name }) => !added.some((column) => column.name === name));
  return [[...added, ...own], (labels ?? cells)?.[suggestion]];
}

function offerGroups() {
  const [columns, chosen] = columnsOf("query", "clusters");
  offerColumns("clusters", columns, { blank: "Choose a column", chosen });
  offerColumns("batch", columns.filter(({ name }) => name), { blank: "None" });
}

function offerTypes() {
  const [columns, chosen] = columnsOf("reference", "groupby");
  offerColumns("groupby", columns, { ...TYPES, chosen });
  offerColumns("coarse", columns.length > 1 && chosen !== "" ? columns : [], { ...TYPES, blank: "None" });
}

// A file in the server's folder may hold labelled cells, which need a column.
async function offerShelvedTypes(entry) {
  const { file } = entry.dataset;
  const [id, tick] = [`groupby:${file}`, entry.querySelector("input")];
  byId(`${id}-field`).hidden = true;
  if (!tick.checked) return;
  try {
    const task = await untilDone(await send("POST", `/references/${encodeURIComponent(file)}`), () => {});
    if (tick.checked) offerColumns(id, task.columns, { ...TYPES, chosen: task.groupby });
  } catch (failure) {
    showError({ ...failure, field: "ready" });
  }
}

const summary = byId("references-summary");
const withoutReferences = summary.textContent;

function summarise() {
  const ticked = [...form.querySelectorAll(".tick :checked + span")].map((label) => label.firstChild.textContent.trim());
  summary.textContent = [uploads.reference.task?.name, ...ticked].filter(Boolean).join(", ") || withoutReferences;
}

// What to send, once every file has arrived.
export async function currentChoices() {
  const tokens = await Promise.all(Object.values(uploads).map(async (upload) => [upload.field, await upload.token()]));
  await Promise.all(inspections.values());
  const body = new FormData(form);
  for (const [field, token] of tokens) body.set(field, token);
  return body;
}

export async function restoreChoices({ choices, uploads: kept }) {
  for (const [field, upload] of Object.entries(uploads)) {
    if (kept[field]) upload.take(kept[field]);
    else if (choices[field]?.[0]) upload.refuse("The earlier file", "It has been deleted.");
  }
  for (const tick of form.querySelectorAll(".tick input")) tick.checked = choices.ready?.includes(tick.value) ?? false;
  if (choices.ready) reveal(byId("ready"));
  summarise();
  await Promise.all(shelved.map(offerShelvedTypes));
  for (const control of form.querySelectorAll("select, .entry[name]")) {
    const value = choices[control.name]?.[0] ?? "";
    if (control.options) choose(control, value);
    else control.value = value;
    if (value && control.value === value) reveal(control);
  }
}

form.addEventListener("change", ({ target }) => {
  const entry = target.closest(".shelved[data-inspect]");
  if (target.options) describeChoice(target);
  else if (entry) inspections.set(entry, offerShelvedTypes(entry));
  summarise();
});

byId("example").addEventListener("click", () => {
  uploads.query.fill("The example", (signal) => send("POST", "/example", { signal }));
  byId("query").focus();
});

byId("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const entry of byId("published").children) {
    entry.hidden = !words.every((word) => entry.textContent.toLowerCase().includes(word));
  }
});
byId("filter").addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
