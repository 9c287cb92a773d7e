// A field that takes a file, or the three of a 10x matrix in any number of steps.

import { clearErrors, form, reveal, showError } from "./fields.js";
import { send, untilDone } from "./requests.js";

const TEN_X_PARTS = Object.entries(JSON.parse(form.dataset.tenX));
const tenXPart = (file) => TEN_X_PARTS.find(([, pattern]) => new RegExp(pattern, "i").test(file.name))?.[0];
const namesOf = (files) => files.map((file) => file.name).join(", ");

export class Upload {
  parts = new Map();

  constructor(box, onChange) {
    Object.assign(this, { box, onChange, field: box.dataset.field });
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

  get missingParts() {
    return TEN_X_PARTS.map(([part]) => part).filter((part) => !this.parts.has(part));
  }

  choose(files) {
    if (!files.length) return;
    const kinds = new Set(files.map(tenXPart));
    if (!this.input.multiple || kinds.has(undefined) || kinds.size < files.length) return this.upload(files);
    const parts = new Map([...this.parts, ...files.map((file) => [tenXPart(file), file])]);
    this.clear();
    this.parts = parts;
    if (!this.missingParts.length) return this.upload([...parts.values()]);
    this.show(`${namesOf([...parts.values()])}. Now add ${this.missingParts.join(" and ")}.`);
  }

  upload(files) {
    const body = new FormData();
    for (const file of files) body.append("file", file);
    this.fill(namesOf(files), async (signal) => {
      if (files.reduce((sum, file) => sum + file.size, 0) > Number(form.dataset.mostBytes)) {
        throw { error: form.dataset.tooLarge };
      }
      return send("POST", `/uploads/${this.field}`, { body, onUpload: (share) => (this.bar.value = share), signal });
    });
  }

  fill(name, post) {
    this.clear();
    this.aborter = new AbortController();
    this.pending = this.follow(name, post, this.aborter.signal);
  }

  async follow(name, post, signal) {
    this.show(`${name}: uploading…`, { busy: true });
    try {
      const onProgress = (task) => this.show(`${name}: ${task.step.toLowerCase()}…`, { busy: true });
      this.take(await untilDone(await post(signal), onProgress, signal));
    } catch (failure) {
      if (!signal.aborted) this.refuse(name, failure.error);
    }
  }

  take(task) {
    this.task = task;
    this.show(`${task.name} (${task.description})`);
    this.onChange(this);
    reveal(this.box);
  }

  // The field stays filled until the visitor empties it, so that no job runs without the file unnoticed.
  refuse(name, error) {
    this.show(`${name} could not be used.`);
    this.failure = { field: this.field, error: `${error} Choose another file, or remove this one.` };
    showError(this.failure);
  }

  // Resolves to the address of the checked file, or to "" for an empty field.
  async token() {
    // A table of counts may happen to be called genes.tsv.
    if (this.parts.size === 1 && this.parts.has("features.tsv")) this.upload([...this.parts.values()]);
    if (this.parts.size) throw { field: this.field, error: `A 10x matrix also needs ${this.missingParts.join(" and ")}.` };
    for (let awaited; awaited !== this.pending; ) await (awaited = this.pending);
    if (this.failure) throw this.failure;
    return this.task?.id ?? "";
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
    this.task = this.pending = this.failure = undefined;
    this.parts = new Map();
    this.input.value = "";
    this.show(this.prompt);
    clearErrors(this.box);
    this.onChange(this);
  }
}
