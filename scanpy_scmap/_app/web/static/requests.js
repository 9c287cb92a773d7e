// Talking to the server. A failure is thrown as {error, field}, where field may be missing.

const LOST = "The connection to the server was lost. Try again.";

// Only XMLHttpRequest reports the progress of an upload.
export function send(method, url, { body = null, onUpload, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onloadend = () => {
      const answer = request.response ?? { state: "failed", error: LOST };
      (answer.state === "failed" ? reject : resolve)(answer);
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

export async function untilDone(task, onProgress, signal) {
  for (let pause = 50; task.state !== "done"; pause = Math.min(pause * 1.3, 500)) {
    onProgress(task);
    await new Promise((resolve) => setTimeout(resolve, pause));
    signal?.throwIfAborted();
    task = await send("GET", `/tasks/${task.id}`, { signal });
  }
  return task;
}
