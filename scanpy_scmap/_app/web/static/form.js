// Starting a job and following it. The page's address names the job, so that Back and a reload lead to it again.

import { currentChoices, restoreChoices } from "./choices.js";
import { byId, clearErrors, form, showError } from "./fields.js";
import { send, untilDone } from "./requests.js";

function showProgress(text, job) {
  const [box, status, bar] = ["#running", "#running [role=status]", "#running progress"].map((part) =>
    form.querySelector(part),
  );
  box.hidden = !text;
  byId("submit").setAttribute("aria-disabled", String(Boolean(text)));
  if (status.textContent !== text) status.textContent = text;
  byId("cancel").hidden = byId("way-back").hidden = !job;
  if (job?.steps_begun) bar.value = (job.steps_begun - 0.5) / job.steps;
  else bar.removeAttribute("value");
}

async function follow(job) {
  history.replaceState(null, "", `/?job=${job.id}`);
  byId("last-results").hidden = true;
  byId("cancel").onclick = () => send("POST", `/results/${job.id}/cancel`).catch(() => {}); // the polling reports it
  await untilDone(job, (task) => showProgress(`${task.step}…`, task));
  offerResults(job);
  location.assign(byId("last-results").href);
}

function offerResults(job) {
  Object.assign(byId("last-results"), { href: `/results/${job.id}`, hidden: false });
}

async function start() {
  showProgress("Waiting for the files…");
  await follow(await send("POST", "/jobs", { body: await currentChoices() }));
}

async function resume(token) {
  showProgress("Fetching your files and choices…");
  const { job, ...settings } = await send("GET", `/jobs/${encodeURIComponent(token)}`);
  await restoreChoices(settings);
  if (job.state === "failed") throw job;
  await (job.state === "done" ? offerResults(job) : follow(job));
}

async function reportingFailure(work) {
  try {
    await work;
  } catch (failure) {
    if (failure instanceof Error) throw failure;
    const control = showError(failure);
    control.focus({ preventScroll: true });
    control.scrollIntoView({ block: "center" });
  } finally {
    showProgress("");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!byId("running").hidden) return;
  clearErrors(form);
  reportingFailure(start());
});

const earlier = new URLSearchParams(location.search).get("job");
if (earlier) reportingFailure(resume(earlier));
