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
  row.querySelector(".curve").src = track.sketch;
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
  const isOffered = tracks.some((track) => track.id in labels.edits);
  const state = unsaved.length > elsewhere ? ", not yet saved" : isOffered ? ", download requested" : "";
  byId("elsewhere").hidden = !elsewhere;
  byId("elsewhere").firstElementChild.textContent = elsewhere;
  byId("progress").textContent = `${done} of ${tracks.length} labelled${state}`;
  byId("undo").disabled = !labels.history.length;
  byId("no-storage").hidden = labels.isKept;
  offer("accept-all", confident().length, "Accept # suggestions");
  offer("rest-harmless", unsuspected().length, "Label # as no hot spot");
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
  byId("facts").textContent = track.facts;
  byId("chances").textContent = track.chances.map((p, k) => `${word(k)} ${p.toFixed(2)}`).join(" · ");
  showPlace(track);
  showLoop(track);
  showCurve(track);
}

function move(steps) {
  select(current ? (shown[shown.indexOf(current) + steps] ?? current) : shown.at(-1));
}

// A row stays in the list when its label changes, so that the list does not jump.
function filter() {
  const [video, status] = [byId("video").value.trim().toLowerCase(), byId("status").value];
  const suggested = byId("suggested").value;
  const names = videos.map(({ name }) => name.toLowerCase());
  const isWanted = names.map((name) => (names.includes(video) ? name === video : name.includes(video)));
  const fits = (track, label) => {
    if (status === "disputed") return label !== null && label !== track.suggestion;
    return !status || status === String(label ?? "none");
  };
  shown = tracks.filter((t) => isWanted[t.video] && (!suggested || suggested === String(t.suggestion)) && fits(t, labels.of(t)));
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

// What the model takes for a hot spot or an anomaly is not called harmless unseen.
function unsuspected() {
  return unlabelled().filter((track) => !track.suggestion);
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
    byId("video").value = byId("status").value = byId("suggested").value = "";
    filter();
  }
  select(changed[0] ?? current);
}

function save() {
  const file = new Blob([labels.asCsv()], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), { download: "labels.csv" });
  link.href = URL.createObjectURL(file);
  link.click();
  labels.markOffered();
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
const REPEATING_KEYS = new Set(["j", "k", "arrowdown", "arrowup"]);
let isByPointer = false;

addEventListener("keydown", (event) => {
  isByPointer = false;
  if (event.key === "Enter" && event.target.matches("input")) return event.target.blur();
  const keys = event.ctrlKey || event.metaKey ? KEYS_WITH_CONTROL : KEYS;
  const action = keys.get(event.key.toLowerCase());
  const isForControl = event.target.matches(event.key === "Enter" ? "button, summary, input, select" : "input, select");
  if (!action || event.altKey || isForControl) return;
  event.preventDefault();
  if (!event.repeat || REPEATING_KEYS.has(event.key.toLowerCase())) action();
});
// Otherwise the next key would go to the control that was last used. While a user types in one,
// it keeps the keys, or the rest of the word would label tracks.
addEventListener("pointerdown", () => (isByPointer = true));
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("change", (event) => isByPointer && event.target.matches("select") && event.target.blur());
addEventListener("keyup", (event) => event.key === "Escape" && document.activeElement.blur());
// A double click on a button counts once, since its second half would hit the next track.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("aside button")) return;
  event.stopPropagation();
  document.activeElement.blur();
}, true);
addEventListener("beforeunload", (event) => Object.keys(labels.edits).length && !labels.isKept && event.preventDefault());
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
byId("rest-harmless").onclick = () => label(unsuspected(), () => 0);
byId("least").oninput = () => showLabels([]);
byId("video").oninput = byId("status").onchange = byId("suggested").onchange = filter;

document.body.classList.toggle("no-model", !tracks[0]?.chances.length);
for (const { name } of videos) byId("names").append(new Option(name));
for (const track of tracks) byId("rows").append(track.row = makeRow(track));
labels.load();
labels.forgetSettled();
showLabels(tracks);
filter();
