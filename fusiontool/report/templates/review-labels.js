// The labels: what the page started from, what the user changed, and the file that results.

const { header, classes, videos, objects, tracks } = JSON.parse(document.getElementById("data").text);
const STORAGE_KEY = `fusiontool review ${location.pathname}`;
const MOST_UNDO_STEPS = 500;
// A box is a frame and four corners.
const BOX = 5;

class Labels {
  // `edits` maps a track's id to [the label it started from, its label now].
  // A step of `history` maps ids to what they had in `edits` before it.
  edits = {};
  history = [];
  unsaved = false;
  isKept = true;

  load() {
    try {
      Object.assign(this, JSON.parse(localStorage.getItem(STORAGE_KEY)));
    } catch {
      this.isKept = false;
    }
  }

  store() {
    const { edits, history, unsaved } = this;
    try {
      localStorage.setItem(STORAGE_KEY, JSON.stringify({ edits, history, unsaved }));
    } catch {
      this.isKept = false;
    }
  }

  given(track) {
    return objects[track.object]?.label ?? null;
  }

  // An edit lapses once the label file says something else than when it was made.
  of(track) {
    const [from, to] = this.edits[track.id] ?? [];
    return from === this.given(track) ? to : this.given(track);
  }

  set(changes) {
    const changed = changes.filter(([track, label]) => this.of(track) !== label);
    if (!changed.length) return;
    this.history.push(Object.fromEntries(changed.map(([{ id }]) => [id, this.edits[id] ?? null])));
    this.history = this.history.slice(-MOST_UNDO_STEPS);
    for (const [track, label] of changed) this.edits[track.id] = [this.given(track), label];
    this.unsaved = true;
    this.store();
  }

  // Returns the tracks that it changed.
  undo() {
    const step = this.history.pop();
    if (!step) return [];
    Object.assign(this.edits, step);
    this.unsaved = true;
    this.store();
    return tracks.filter(({ id }) => id in step);
  }

  // An object keeps its own boxes for as long as its tracks agree on a label.
  asCsv() {
    const lines = [header];
    const add = (video, { name, boxes }, label) => {
      for (let k = 0; label !== null && k < boxes.length; k += BOX) {
        const corners = boxes.slice(k + 1, k + BOX);
        lines.push([video, boxes[k], name, ...corners, classes[label]].join(","));
      }
    };
    const votes = objects.map(() => new Set());
    for (const track of tracks) votes[track.object]?.add(this.of(track));
    objects.forEach((object, index) => {
      const [label = object.label] = votes[index];
      if (votes[index].size < 2) add(object.video, object, label);
    });
    for (const track of tracks) {
      if (votes[track.object]?.size !== 1) add(videos[track.video].cell, track, this.of(track));
    }
    return lines.join("\n") + "\n";
  }
}
