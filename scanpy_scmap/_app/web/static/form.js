// The form. Names from files are only ever set as text.

import { send, untilDone } from "./requests.js";

const byId = (id) => document.getElementById(id);
const form = byId("job");

function showError(field, message) {
  const control = byId(field === "job" ? "submit" : field);
  byId(`${field}-field`)?.removeAttribute("hidden");
  const fold = control.closest("details");
  if (fold) Object.assign(fold, { hidden: false, open: true });
  Object.assign(byId(`${field}-error`), { textContent: message, hidden: false });
  control.setAttribute("aria-invalid", "true");
  return control;
}

function clearErrors(part) {
  for (const error of part.querySelectorAll(".error")) error.hidden = true;
  for (const control of part.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

class Upload {
  constructor(box) {
    this.box = box;
    this.field = box.dataset.field;
    [this.input, this.status, this.remove, this.bar] = ["input", ".status", "button", "progress"].map((part) =>
      box.querySelector(part),
    );
    this.prompt = this.status.textContent;
    this.input.addEventListener("change", () => this.choose([...this.input.files]));
    this.remove.addEventListener("click", () => {
      this.clear();
      this.input.focus();
    });
  }

  choose(files) {
    if (!files.length) return;
    const body = new FormData();
    for (const file of files) body.append("file", file);
    this.fill(files.map((file) => file.name).join(", "), async (signal) => {
      if (files.reduce((sum, file) => sum + file.size, 0) > Number(form.dataset.mostBytes)) {
        throw { error: form.dataset.tooLarge };
      }
      const onUpload = (share) => (this.bar.value = share);
      return send("POST", `/uploads/${this.field}`, { body, onUpload, signal });
    });
  }

  useExample() {
    this.fill("The example", (signal) => send("POST", `/examples/${this.field}`, { signal }));
  }

  fill(name, post) {
    this.clear();
    this.aborter = new AbortController();
    this.pending = this.follow(name, post, this.aborter.signal);
  }

  // Resolves to whether the field is in order.
  async follow(name, post, signal) {
    this.show(`${name}: uploading…`, { busy: true });
    try {
      const onProgress = (task) => this.show(`${name}: ${task.step.toLowerCase()}…`, { busy: true });
      this.task = await untilDone(await post(signal), onProgress, signal);
      this.show(`${this.task.name} (${this.task.description})`);
      refresh();
      return true;
    } catch (failure) {
      if (signal.aborted) return true;
      this.clear();
      showError(this.field, failure.error);
      return false;
    }
  }

  show(text, { busy = false } = {}) {
    if (this.status.textContent !== text) this.status.textContent = text;
    this.bar.removeAttribute("value");
    this.bar.hidden = !busy;
    this.remove.hidden = text === this.prompt;
    this.box.classList.toggle("filled", !this.remove.hidden);
  }

  clear() {
    this.aborter?.abort();
    this.task = this.pending = undefined;
    this.input.value = "";
    for (const select of byId(`${this.field}-options`)?.querySelectorAll("select") ?? []) select.value = "";
    this.show(this.prompt);
    clearErrors(this.box.closest("section"));
    uploads[`${this.field}-labels`]?.clear();
    refresh();
  }
}

const uploads = Object.fromEntries(
  [...document.querySelectorAll(".upload")].map((box) => [box.dataset.field, new Upload(box)]),
);

// Shows the fields that the chosen files call for.
function refresh() {
  for (const [side, list] of [["query", "clusters"], ["reference", "groupby"]]) {
    const [cells, labels] = [uploads[side].task, uploads[`${side}-labels`].task];
    const hasCells = cells !== undefined && !cells.index;
    byId(`${side}-labels-field`).hidden = !hasCells || (cells.columns.length > 0 && !labels);
    byId(`${side}-options`).hidden = !hasCells;
    byId(`${side}-genes-in-field`).hidden = !cells?.table;
    // A hidden choice was made for another file.
    if (!cells?.table) byId(`${side}-genes-in`).value = "";
    if (!hasCells) byId(`${side}-scale`).value = "";
    offerColumns(list, labels ?? cells, labels?.columns.length === 1);
  }
}

function offerColumns(id, task, isSettled) {
  const select = byId(id);
  if (select.task === task) return;
  select.task = task;
  const columns = isSettled ? [] : (task?.columns ?? []);
  byId(`${id}-field`).hidden = !columns.length;
  const suggestion = columns.length ? task[id] : null;
  const options = columns.map((name) => new Option(name, name, false, name === suggestion));
  select.replaceChildren(...(suggestion ? [] : [new Option("Choose a column", "")]), ...options);
}

function showProgress(text, job) {
  const [box, link, bar] = [byId("running"), form.querySelector("#running a"), form.querySelector("#running progress")];
  box.hidden = !text;
  byId("submit").setAttribute("aria-disabled", String(Boolean(text)));
  if (box.firstElementChild.textContent !== text) box.firstElementChild.textContent = text;
  link.hidden = !job;
  if (job) link.href = `/results/${job.id}`;
  if (job?.steps_begun) bar.value = (job.steps_begun - 0.5) / job.steps;
  else bar.removeAttribute("value");
}

async function runJob() {
  showProgress("Waiting for the uploads…");
  const arrived = await Promise.all(Object.values(uploads).map((upload) => upload.pending ?? true));
  if (!arrived.every(Boolean)) return form.querySelector("[aria-invalid]")?.focus();
  const body = new FormData(form);
  for (const [field, upload] of Object.entries(uploads)) body.set(field, upload.task?.id ?? "");
  const job = await untilDone(await send("POST", "/jobs", { body }), (job) => showProgress(`${job.step}…`, job));
  location.assign(`/results/${job.id}`);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!byId("running").hidden) return;
  clearErrors(form);
  try {
    await runJob();
  } catch (failure) {
    const control = showError(byId(`${failure.field}-error`) ? failure.field : "job", failure.error);
    control.focus({ preventScroll: true });
    control.scrollIntoView({ block: "center" });
  } finally {
    showProgress("");
  }
});

byId("example").addEventListener("click", () => {
  uploads.query.useExample();
  uploads.reference.useExample();
});

byId("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const entry of byId("published").children) {
    entry.hidden = !words.every((word) => entry.textContent.toLowerCase().includes(word));
  }
});
byId("filter").addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

byId("published").addEventListener("change", () => {
  const count = byId("published").querySelectorAll(":checked").length;
  byId("ticked").textContent = count ? `: ${count} ticked` : "";
});
