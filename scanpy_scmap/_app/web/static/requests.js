// Talking to the server. A failure is thrown as {error, field, choices}, where only error is certain.

const LOST = { state: "failed", error: "The connection to the server was lost. Try again.", isLost: true };
const LONGEST_PAUSE = 500;

// Only XMLHttpRequest reports the progress of an upload.
export function send(method, url, { body = null, onUpload, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onloadend = () => {
      const answer = request.response ?? LOST;
      (answer.state === "failed" ? reject : resolve)(answer);
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

// The server goes on while the connection is down, so this keeps asking.
export async function untilDone(task, onProgress, signal) {
  for (let pause = 30; task.state !== "done"; pause = Math.min(pause * 1.15, LONGEST_PAUSE)) {
    onProgress(task);
    await new Promise((resolve) => setTimeout(resolve, pause));
    signal?.throwIfAborted();
    task = await send("GET", `/tasks/${task.id}`, { signal }).catch((failure) => {
      if (!failure.isLost) throw failure;
      return { ...task, step: "The connection is lost. Trying again" };
    });
  }
  return task;
}
