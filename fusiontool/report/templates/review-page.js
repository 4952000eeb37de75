// The page: the list, the track in focus, and the keys.

const byId = (id) => document.getElementById(id);
const word = (label) => classes[label].replaceAll("_", " ");
const labels = new Labels();
let shown = tracks;
let current = null;

function describe({ number, boxes }) {
  return `track ${number}, frames ${boxes[0]}–${boxes.at(-BOX)}`;
}

function makeRow(track) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  row.querySelector(".name").textContent = `${videos[track.video].name}\n${describe(track)}`;
  row.querySelector(".crops").src = track.crops;
  row.querySelector(".curve").src = track.curve;
  if (track.suggestion !== null) {
    const chance = track.chances[track.suggestion].toFixed(2);
    row.querySelector(".faint").textContent = `${word(track.suggestion)}? ${chance}`;
  }
  row.onclick = () => select(track);
  return row;
}

function showLabels(changed) {
  for (const track of changed) {
    const label = labels.of(track);
    track.row.dataset.label = label ?? "";
    track.row.querySelector("b").textContent = label === null ? "" : word(label);
  }
  const done = tracks.filter((track) => labels.of(track) !== null).length;
  const unsaved = labels.unsaved();
  const elsewhere = unsaved.filter((id) => !tracksById.has(id)).length;
  const state = unsaved.length > elsewhere ? ", not yet saved" : "";
  byId("elsewhere").hidden = !elsewhere;
  byId("elsewhere").firstElementChild.textContent = elsewhere;
  byId("progress").textContent = `${done} of ${tracks.length} labelled${state}`;
  byId("undo").disabled = !labels.history.length;
  byId("no-storage").hidden = labels.isKept;
  offer("accept-all", confident().length, "Accept # suggestions");
  offer("rest-harmless", unlabelled().length, "Label # as no hot spot");
}

function offer(id, count, text) {
  Object.assign(byId(id), { textContent: text.replace("#", count), disabled: !count });
}

function select(track) {
  current?.row.removeAttribute("aria-selected");
  current = track;
  byId("detail").hidden = !track;
  if (!track) return;
  track.row.setAttribute("aria-selected", "true");
  track.row.scrollIntoView({ block: "nearest" });
  byId("title").textContent = `${videos[track.video].name}, ${describe(track)}`;
  byId("crops").src = track.crops;
  byId("chances").textContent = track.chances.map((p, k) => `${word(k)} ${p.toFixed(2)}`).join(" · ");
  showPlace(track);
}

function showPlace({ video, boxes }) {
  const { shape: [height, width], backdrop } = videos[video];
  const draw = (shape, attributes) => {
    const element = byId("place").querySelector(shape);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  };
  const centre = (k) => [(boxes[k + 1] + boxes[k + 3]) / 2, (boxes[k + 2] + boxes[k + 4]) / 2];
  const middle = BOX * Math.floor(boxes.length / BOX / 2);
  const [, x, y, x1, y1] = boxes.slice(middle, middle + BOX);
  const [cx, cy] = centre(middle);
  byId("place").setAttribute("viewBox", `0 0 ${width} ${height}`);
  draw("image", { href: backdrop });
  draw("rect", { x, y, width: x1 - x, height: y1 - y });
  // The circle leads the eye to a box of a few pixels.
  draw("circle", { cx, cy, r: Math.max(x1 - x, y1 - y) < width / 40 ? width / 25 : 0 });
  draw("polyline", { points: Array.from({ length: boxes.length / BOX }, (_, k) => centre(BOX * k)) });
}

function move(steps) {
  select(current ? (shown[shown.indexOf(current) + steps] ?? current) : shown.at(-1));
}

// A row stays in the list when its label changes, so that the list does not jump.
function filter() {
  const [video, status] = [byId("video").value, byId("status").value];
  const fits = (track, label) => {
    if (status === "disputed") return label !== null && label !== track.suggestion;
    return !status || status === String(label ?? "none");
  };
  shown = tracks.filter((t) => (!video || t.video === Number(video)) && fits(t, labels.of(t)));
  const kept = new Set(shown);
  for (const track of tracks) track.row.hidden = !kept.has(track);
  byId("empty").hidden = shown.length > 0;
  showLabels([]);
  // Go on where the work stopped.
  const isOpen = (track) => labels.of(track) === null || (isDisputed(track) && !(track.id in labels.edits));
  select(shown.find(isOpen) ?? shown[0]);
}

function isDisputed(track) {
  return track.suggestion !== null && labels.of(track) !== track.suggestion;
}

function unlabelled() {
  return shown.filter((track) => labels.of(track) === null);
}

function confident() {
  return unlabelled().filter((t) => t.chances[t.suggestion] >= byId("least").valueAsNumber);
}

function label(some, labelOf) {
  labels.set(some.map((track) => [track, labelOf(track)]));
  showLabels(some);
}

function labelCurrent(value) {
  if (!current) return;
  label([current], () => value);
  // Past the end nothing is in focus, so that a key too many changes nothing.
  select(shown[shown.indexOf(current) + 1]);
}

function accept() {
  if (current && current.suggestion !== null) labelCurrent(current.suggestion);
}

function undo() {
  const changed = labels.undo();
  showLabels(changed);
  if (changed.some((track) => track.row.hidden)) {
    byId("video").value = byId("status").value = "";
    filter();
  }
  select(changed[0] ?? current);
}

function save() {
  const file = new Blob([labels.asCsv()], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), { download: "labels.csv" });
  link.href = URL.createObjectURL(file);
  link.click();
  labels.markSaved();
  byId("destination").hidden = false;
  showLabels([]);
}

const KEYS = new Map([
  ...["n0", "h1", "a2"].flatMap((keys, k) => [...keys].map((key) => [key, () => labelCurrent(k)])),
  ...["x", "backspace", "delete"].map((key) => [key, () => labelCurrent(null)]),
  ...["j", "arrowdown"].map((key) => [key, () => move(1)]),
  ...["k", "arrowup"].map((key) => [key, () => move(-1)]),
  ["enter", accept], ["u", undo], ["s", save],
]);
const KEYS_WITH_CONTROL = new Map([["z", undo], ["s", save]]);

addEventListener("keydown", (event) => {
  const keys = event.ctrlKey || event.metaKey ? KEYS_WITH_CONTROL : KEYS;
  const action = keys.get(event.key.toLowerCase());
  const isForControl = event.target.matches(event.key === "Enter" ? "button, summary, input, select" : "input, select");
  if (!action || event.altKey || isForControl) return;
  event.preventDefault();
  action();
});
// Otherwise the next key would go to the control that was last used.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("change", (event) => event.target.blur());
addEventListener("beforeunload", (event) => labels.unsaved().length && !labels.isKept && event.preventDefault());
// Another tab has the same page open.
addEventListener("storage", () => {
  labels.load();
  showLabels(tracks);
});

for (const button of document.querySelectorAll("button[data-label]")) {
  button.onclick = () => labelCurrent(Number(button.dataset.label));
}
byId("accept").onclick = accept;
byId("clear").onclick = () => labelCurrent(null);
byId("undo").onclick = undo;
byId("save").onclick = save;
byId("accept-all").onclick = () => label(confident(), (track) => track.suggestion);
byId("rest-harmless").onclick = () => label(unlabelled(), () => 0);
byId("least").oninput = () => showLabels([]);
byId("video").onchange = byId("status").onchange = filter;

document.body.classList.toggle("no-model", !tracks[0]?.chances.length);
videos.forEach(({ name }, index) => byId("video").add(new Option(name, index)));
for (const track of tracks) byId("rows").append(track.row = makeRow(track));
labels.load();
labels.forgetSettled();
showLabels(tracks);
filter();
