// The track in focus: a frame that holds it, a loop of its crops, and its light over time.

const CURVE = { width: 560, height: 170, left: 46, right: 8, top: 8, bottom: 20 };
const LOOP_MILLISECONDS_PER_CROP = 160;

function draw(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function showPlace({ video, boxes, still, shown }) {
  const [height, width] = videos[video].shape;
  const place = document.getElementById("place");
  const centre = (k) => [(boxes[k + 1] + boxes[k + 3]) / 2, (boxes[k + 2] + boxes[k + 4]) / 2];
  const [x, y, x1, y1] = shown;
  draw(place, { viewBox: `0 0 ${width} ${height}` });
  draw(place.querySelector("image"), { href: stills[still] });
  draw(place.querySelector("rect"), { x, y, width: x1 - x, height: y1 - y });
  // The circle leads the eye to a box of a few pixels.
  const r = Math.max(x1 - x, y1 - y) < width / 40 ? width / 25 : 0;
  draw(place.querySelector("circle"), { cx: (x + x1) / 2, cy: (y + y1) / 2, r });
  const points = Array.from({ length: boxes.length / BOX }, (_, k) => centre(BOX * k));
  draw(place.querySelector("polyline"), { points });
}

function showLoop({ loop, cropCount }) {
  const strip = document.getElementById("loop");
  strip.src = loop;
  strip.getAnimations().forEach((animation) => animation.cancel());
  const timing = { duration: LOOP_MILLISECONDS_PER_CROP * cropCount, iterations: Infinity };
  strip.animate({ translate: ["0", "-100%"] }, { ...timing, easing: `steps(${cropCount})` });
}

// Round values about a fifth of the range apart.
function ticks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit * 6 >= high - low);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, k) => Number(((first + k) * step).toPrecision(9)));
}

function showCurve({ video, curve: { times, light, plasma, life, peak } }) {
  const { width, height, left, right, top, bottom } = CURVE;
  const chart = document.getElementById("curve");
  const known = (values) => values.filter((value) => value !== null);
  const [start, end] = [times[0], Math.max(times.at(-1), times[0] + 1e-9)];
  // A faulty frame must not flatten the rest of the curve.
  const [low, high] = [Math.min(0, ...known(light)), 1.25 * Math.max(1e-9, ...known(peak))];
  const x = (time) => left + ((time - start) / (end - start)) * (width - left - right);
  const y = (value) => height - bottom - ((value - low) / (high - low)) * (height - top - bottom);
  const line = (values, scale) => times.flatMap((t, k) => (values[k] === null ? [] : [x(t), y(Math.min(scale * values[k], high))]));
  draw(chart.querySelector(".life"), { x: x(life[0]), width: Math.max(x(life[1]) - x(life[0]), 2), y: top, height: y(low) - top });
  draw(chart.querySelector(".own"), { points: line(light, 1) });
  // The plasma's line is stretched to half the height, so that the two can be compared.
  const usual = known(plasma).toSorted((a, b) => a - b)[plasma.length >> 1] || 1;
  draw(chart.querySelector(".plasma"), { points: line(plasma, high / 2 / usual) });
  const label = (text, attributes) =>
    Object.assign(draw(document.createElementNS(chart.namespaceURI, "text"), attributes), { textContent: text });
  const unit = videos[video].hasClock ? (time) => `${time} s` : (frame) => `frame ${frame}`;
  chart.querySelector("g").replaceChildren(
    ...ticks(start, end).map((t) => label(unit(t), { x: Math.min(x(t), width - 24), y: height - 4, "text-anchor": "middle" })),
    ...ticks(low, high).map((v) => label(v, { x: left - 5, y: y(v) + 4, "text-anchor": "end" })),
  );
}
