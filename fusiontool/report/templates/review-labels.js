// The labels: what the page started from, what the user changed, and the file that results.

const { header, classes, videos, objects, stills, tracks } = JSON.parse(document.getElementById("data").text);
const tracksById = new Map(tracks.map((track) => [track.id, track]));
const STORAGE_KEY = `fusiontool review ${location.pathname}`;
const MOST_UNDO_STEPS = 500;
// A box is a frame and four corners.
const BOX = 5;

class Labels {
  // All three are by track id. `edits` holds the label now. `filed` lists the labels that the label
  // file may have: the one before the first edit, then each that was downloaded. A step of `history`
  // holds the labels before it.
  edits = {};
  filed = {};
  history = [];
  isKept = true;

  load() {
    try {
      Object.assign(this, JSON.parse(localStorage.getItem(STORAGE_KEY)));
    } catch {
      this.isKept = false;
    }
  }

  store() {
    const { edits, filed, history } = this;
    try {
      localStorage.setItem(STORAGE_KEY, JSON.stringify({ edits, filed, history }));
    } catch {
      this.isKept = false;
    }
  }

  // An edit is over once the label file has it, or has been given another label by hand.
  forgetSettled() {
    for (const track of tracks.filter(({ id }) => id in this.edits)) {
      const [given, filed] = [this.given(track), this.filed[track.id]];
      if (!filed.includes(given) || (given === this.of(track) && given === filed.at(-1))) {
        delete this.edits[track.id];
        delete this.filed[track.id];
      }
    }
    this.store();
  }

  given(track) {
    return objects[track.object]?.label ?? null;
  }

  of(track) {
    return track.id in this.edits ? this.edits[track.id] : this.given(track);
  }

  // The ids of tracks on this page or an earlier one.
  unsaved() {
    return Object.keys(this.edits).filter((id) => this.edits[id] !== this.filed[id].at(-1));
  }

  // A page cannot tell whether the browser kept a download, so edits stay until the file has them.
  markOffered() {
    for (const id of this.unsaved()) if (tracksById.has(id)) this.filed[id].push(this.edits[id]);
    this.store();
  }

  set(changes) {
    const changed = changes.filter(([track, label]) => this.of(track) !== label);
    if (!changed.length) return;
    this.history.push(Object.fromEntries(changed.map(([track]) => [track.id, this.of(track)])));
    this.history = this.history.slice(-MOST_UNDO_STEPS);
    this.#apply(changed);
  }

  // Returns the tracks that it changed.
  undo() {
    const step = Object.entries(this.history.pop() ?? {}).filter(([id]) => tracksById.has(id));
    const changes = step.map(([id, label]) => [tracksById.get(id), label]);
    this.#apply(changes);
    return changes.map(([track]) => track);
  }

  #apply(changes) {
    for (const [track, label] of changes) {
      this.filed[track.id] ??= [this.given(track)];
      this.edits[track.id] = label;
    }
    this.store();
  }

  // An object keeps its own boxes for as long as its tracks agree on a label.
  asCsv() {
    const lines = [header];
    const add = (video, { name, boxes }, label) => {
      for (let k = 0; k < boxes.length; k += BOX) {
        const corners = boxes.slice(k + 1, k + BOX);
        lines.push([video, boxes[k], name, ...corners, classes[label] ?? ""].join(","));
      }
    };
    const votes = objects.map(() => new Set());
    for (const track of tracks) votes[track.object]?.add(this.of(track));
    objects.forEach((object, index) => {
      const [label = object.label] = votes[index];
      if (!votes[index].size || (votes[index].size === 1 && label !== null)) add(object.video, object, label);
    });
    const hasObjects = new Set(objects.map(({ video }) => video));
    for (const track of tracks) {
      const [label, video] = [this.of(track), videos[track.video].cell];
      // A cleared track is written without a label, or a neighbour's boxes would give it theirs.
      const isCleared = label === null && track.id in this.edits && hasObjects.has(video);
      if (isCleared || (label !== null && votes[track.object]?.size !== 1)) add(video, track, label);
    }
    return lines.join("\n") + "\n";
  }
}
