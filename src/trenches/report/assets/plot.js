// A chart of lines and points in SVG, with linear or logarithmic axes.
import { element } from "./dom.js";

const LETTER_WIDTH = 7;
const MARGIN = { left: 72, right: 36, top: 10, bottom: 44 };

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function evenTicks(low, high, most, steps) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  // A step may be a little short, since the next can leave a single tick.
  const step = [...steps, ...[1, 2, 5, 10].map((n) => n * power)].find((n) => n >= 0.7 * rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

function logTicks(low, high, most) {
  const powers = evenTicks(Math.floor(low), Math.ceil(high), most, [1]);
  const perPower = most / (high - low);
  const leads = perPower > 2 ? [1, 2, 5] : perPower > 1.1 ? [1, 3] : [1];
  const ticks = powers.flatMap((power) => leads.map((lead) => lead * 10 ** power));
  const inside = ticks.filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
  return inside.length > 2 || high - low > 1 ? inside : evenTicks(10 ** low, 10 ** high, most, []);
}

function scaleOf({ isLog, steps = [], room = 45 }, values, from, to) {
  const bent = (value) => (isLog ? Math.log10(value) : value);
  let [low, high] = [Math.min, Math.max].map((pick) =>
    values.map(bent).reduce((a, b) => pick(a, b)),
  );
  const spare = 0.04 * (high - low) || 0.01 * Math.abs(low) || 1;
  [low, high] = [low - spare, high + spare];
  const most = Math.max(2, Math.floor(Math.abs(to - from) / room));
  return {
    at: (value) => from + ((bent(value) - low) / (high - low)) * (to - from),
    ticks: isLog ? logTicks(low, high, most) : evenTicks(low, high, most, steps),
  };
}

// A series has `points` of [x, y], a `stroke`, a `title`, and may have `dots`, a `label`, or be a `guide`.
export function plot(holder, height, across, up, allSeries) {
  const fits = (value, axis) => Number.isFinite(value) && (value > 0 || !axis.isLog);
  const series = allSeries.map((each) => ({
    ...each,
    points: each.points.filter(([x, y]) => fits(x, across) && fits(y, up)),
  }));
  const points = series.flatMap((each) => each.points);
  if (!points.length)
    return holder.replaceChildren(element("p", { className: "faint" }, "Nothing to draw."));
  const width = holder.clientWidth;
  const [left, right, top, bottom] = [
    MARGIN.left,
    width - MARGIN.right,
    MARGIN.top,
    height - MARGIN.bottom,
  ];
  const x = scaleOf(
    { room: 90, ...across },
    points.map((point) => point[0]),
    left,
    right,
  );
  const y = scaleOf(
    up,
    points.map((point) => point[1]),
    bottom,
    top,
  );
  const text = (words, attributes) =>
    shape("text", { "text-anchor": "middle", ...attributes }, words);
  const frame = [
    ...x.ticks.map((tick) =>
      shape("path", { class: "rule", d: `M${x.at(tick)} ${top}V${bottom}` }),
    ),
    ...y.ticks.map((tick) =>
      shape("path", { class: "rule", d: `M${left} ${y.at(tick)}H${right}` }),
    ),
    ...x.ticks.map((tick) => text(across.spell(tick), { x: x.at(tick), y: bottom + 17 })),
    ...y.ticks.map((tick) =>
      text(up.spell(tick), { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }),
    ),
    text(across.title, { x: (left + right) / 2, y: height - 6 }),
    text(up.title, { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }),
  ];
  const labelled = [];
  // Of labels that would overlap, the first is drawn. The others show on hovering.
  const claimsRoom = (label, [cx, cy]) => {
    const length = LETTER_WIDTH * label.length + 9;
    const from = cx > width / 2 ? cx - length : cx;
    const isTaken = labelled.some(
      (other) => Math.abs(other.cy - cy) < 13 && from < other.to && other.from < from + length,
    );
    if (!isTaken) labelled.push({ from, to: from + length, cy });
    return !isTaken;
  };
  const marks = series.map(({ points, stroke, title = "", dots, label, guide }) => {
    const placed = points.map((point) => [x.at(point[0]), y.at(point[1])]);
    const look = guide ? { class: "guide" } : { ...stroke, "stroke-width": 1.8 };
    const radius = dots ?? (placed.length === 1 && !guide ? 3 : 0);
    const beside = ([cx, cy]) =>
      cx > width / 2
        ? { x: cx - 9, y: cy + 4, "text-anchor": "end" }
        : { x: cx + 9, y: cy + 4, "text-anchor": "start" };
    return shape(
      "g",
      {},
      shape("title", {}, title),
      shape("polyline", { points: placed.join(" "), fill: "none", ...look }),
      ...(radius
        ? placed.map(([cx, cy]) => shape("circle", { cx, cy, r: radius, fill: stroke.stroke }))
        : []),
      ...(label
        ? placed
            .filter((point) => claimsRoom(label, point))
            .map((point) => text(label, beside(point)))
        : []),
    );
  });
  const named = { width, height, role: "img", "aria-label": `${up.title} against ${across.title}` };
  holder.replaceChildren(shape("svg", named, ...frame, ...marks));
}
