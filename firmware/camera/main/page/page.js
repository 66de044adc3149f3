// Object names reach the DOM only through textContent, so they are never parsed as markup.
const POLL_INTERVAL_MS = 200;
const STALL_TIMEOUT_MS = 1500;
const REQUEST_TIMEOUT_MS = 8000;
const CHANGE_ERROR_DURATION_MS = 4000; // not counting the time that the page is stalled
const CONNECTION_ERROR = "No response from the camera. Check that this device is on its Wi-Fi.";
const UNCONFIRMED_ERROR = "The camera did not confirm the last change.";
const IMAGE_ERROR = "The last image did not arrive complete.";
const STALLED_ERROR = "No example was added: the image was not live.";

const $ = (selector, parent = document) => parent.querySelector(selector);
const rowsByKey = new Map(); // Rows are reused, so that a tap never hits a detached button.
const pendingNames = new Set();
let state = null;
let stateTimeMs = -Infinity;
let displayedFrame = { id: null, timeMs: -Infinity };
let connectionError = "";
let imageError = "";
let changeError = { message: "", timeMs: 0 };

function isStalled() {
  return performance.now() - Math.min(stateTimeMs, displayedFrame.timeMs) > STALL_TIMEOUT_MS;
}

// Skips unchanged text, which a screen reader would announce again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setChangeError(message) {
  changeError = { message, timeMs: performance.now() };
  renderPage();
}

class ResponseError extends Error {} // The camera rejected the request, and the message says why.

async function sendRequest(path, options) {
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(path, { ...options, signal });
  if (response.ok) return response;
  const message = await response.text(); // It is empty if the response ends within its headers.
  throw message ? new ResponseError(message) : new Error(`status ${response.status}`);
}

// State requests are serialized, so that an old state is never rendered after a newer one.
let requestQueue = Promise.resolve();
function requestState(path, options) {
  const result = requestQueue.then(async () => {
    state = await (await sendRequest(path, options)).json();
    stateTimeMs = performance.now();
    connectionError = "";
    renderPage();
  });
  requestQueue = result.catch(() => {});
  return result;
}

// Resolves to whether the camera accepted the change. The ID makes a browser's retry harmless.
async function postChange(path, body) {
  setChangeError("");
  const url = new URL(path, location);
  url.searchParams.set("request", crypto.getRandomValues(new Uint32Array(1))[0]);
  try {
    await requestState(url, { method: "POST", body });
    return true;
  } catch (error) {
    setChangeError(error instanceof ResponseError ? error.message : UNCONFIRMED_ERROR);
    return false;
  }
}

// A request may arrive late, so it identifies the object by its key, and the frame by its ID.
function createRow(id, key) {
  const row = $("#object").content.firstElementChild.cloneNode(true);
  const getName = () => $("bdi", row).textContent;
  const getPath = (action) => `objects/${id}/${action}?key=${key}`;
  row.style.gridRow = id + 1;
  $(".teach", row).onclick = () => {
    if (isStalled()) setChangeError(STALLED_ERROR);
    else postChange(`${getPath("teach")}&frame=${displayedFrame.id}`);
  };
  $(".undo", row).onclick = () => postChange(getPath("undo"));
  $(".rename", row).onclick = () => {
    $("details", row).open = false;
    const newName = prompt("New name", getName());
    if (newName !== null) postChange(getPath("rename"), newName.trim());
  };
  $(".remove", row).onclick = () => {
    $("details", row).open = false;
    if (confirm(`Remove ${getName()} and its examples?`)) postChange(getPath("remove"));
  };
  return row;
}

function renderObjects(objects, recognizedId) {
  for (const [key, row] of rowsByKey) {
    if (objects.some((object) => object.key === key)) continue;
    row.remove();
    rowsByKey.delete(key);
  }
  objects.forEach(({ id, key, name, examples }, index) => {
    if (!rowsByKey.has(key)) {
      rowsByKey.set(key, createRow(id, key));
      $("#objects").insertBefore(rowsByKey.get(key), $("#objects").children[index] ?? null);
    }
    const row = rowsByKey.get(key);
    setText($("bdi", row), name);
    setText($("small", row), `${examples} taught · D${id}`);
    $(".undo", row).disabled = !examples;
    row.classList.toggle("recognized", id === recognizedId);
  });
}

// Returns { label, detail, recognizedId }. The last two are optional.
function describePrediction() {
  if (connectionError) return { label: "Not connected" };
  if (!state) return { label: "Connecting…" };
  if (isStalled()) return { label: "Stalled", detail: "Waiting for the camera…" };
  const { objects, answer: prediction } = state;
  if (!prediction) {
    return { label: objects.some((object) => object.examples) ? "No image" : "Nothing taught yet" };
  }
  const { id, name } = objects.find((object) => object.id === prediction.nearest);
  const percent = Math.round((100 * prediction.distance) / prediction.limit);
  const detail = `Distance: ${percent}% of the limit`;
  if (prediction.sure) return { label: name, detail, recognizedId: id };
  return { label: "Not sure", detail: `${detail}, to ${name}` };
}

function renderErrors() {
  if (isStalled()) changeError.timeMs = performance.now();
  if (performance.now() - changeError.timeMs > CHANGE_ERROR_DURATION_MS) changeError.message = "";
  const messages = [connectionError || state?.fault || imageError, changeError.message];
  setText($("#error"), messages.filter(Boolean).join("\n"));
}

function renderPage() {
  const { label, detail = "", recognizedId = null } = describePrediction();
  setText($("#label"), label);
  setText($("#detail"), detail);
  $("#prediction").classList.toggle("recognized", recognizedId !== null);
  document.body.classList.toggle("stalled", isStalled());
  renderErrors();
  if (!state) return;
  renderObjects(state.objects, recognizedId);
  setText($("#saved"), state.saved ? "Saved" : "Not saved yet");
  if (document.activeElement !== $("#method")) $("#method").value = state.method;
}

async function refreshImage() {
  const response = await sendRequest("picture");
  const blob = await response.blob();
  (await createImageBitmap(blob)).close(); // Only an image that decodes replaces the displayed one.
  const previousUrl = $("#image").src;
  $("#image").src = URL.createObjectURL(blob);
  await $("#image").decode().finally(() => URL.revokeObjectURL(previousUrl));
  displayedFrame = { id: response.headers.get("Frame-Id"), timeMs: performance.now() };
  imageError = "";
  renderPage();
}

function setConnectionError(error) {
  connectionError = error instanceof ResponseError ? error.message : CONNECTION_ERROR;
}

async function runPeriodically(task, onError) {
  for (;;) {
    const interval = new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (!document.hidden) await task().catch(onError);
    await interval;
  }
}

// The second of two taps finds the name pending, or the field already cleared.
$("#add").onsubmit = async (event) => {
  event.preventDefault();
  const name = $("#add input").value;
  if (!name || pendingNames.has(name)) return;
  pendingNames.add(name);
  const isAdded = await postChange("objects", name.trim());
  pendingNames.delete(name);
  if (isAdded && $("#add input").value === name) $("#add").reset();
};
$("#add input").oninput = () => setChangeError("");
$("#method").onchange = async () => {
  if (!(await postChange("method", $("#method").value))) $("#method").value = state?.method;
};

runPeriodically(() => requestState("state"), setConnectionError);
runPeriodically(refreshImage, () => (imageError = IMAGE_ERROR));
setInterval(renderPage, POLL_INTERVAL_MS); // No event signals a stall.
