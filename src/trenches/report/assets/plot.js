// A chart of lines and points in SVG, with linear or logarithmic axes.
import { scaleOf } from "./axes.js";
import { element, shape } from "./dom.js";
import { addPlotCursor } from "./plot_cursor.js";

const [LETTER_WIDTH, LINE_HEIGHT] = [7, 14];
const MARGIN = { left: 72, right: 36, top: 10, bottom: 44 };
const svgText = (words, attributes) =>
  shape("text", { "text-anchor": "middle", ...attributes }, words);

// Labels each dot on the nearest free line, with a stroke to it if that is not its own.
function dotLabels(dots, width, top, bottom) {
  const taken = dots.map(({ cx, cy }) => ({ from: cx - 5, to: cx + 5, y: cy }));
  const lines = Array.from({ length: 2 * dots.length + 40 }, (_, i) => (i % 2 ? -i - 1 : i) / 2);
  return dots.flatMap(({ label, cx, cy }) => {
    const length = LETTER_WIDTH * label.length;
    const from = Math.max(0, Math.min(cx > width / 2 ? cx - 12 - length : cx + 12, width - length));
    const isFree = (y) =>
      y > top &&
      y < bottom &&
      !taken.some(
        (at) => Math.abs(at.y - y) < LINE_HEIGHT - 1 && from < at.to && at.from < from + length,
      );
    const y = lines.map((line) => cy + (line * LINE_HEIGHT) / 2).find(isFree) ?? cy;
    taken.push({ from, to: from + length, y });
    const [x, anchor] = cx > width / 2 ? [from + length, "end"] : [from, "start"];
    return [
      y === cy ? "" : shape("path", { class: "leader", d: `M${cx} ${cy}L${x} ${y}` }),
      svgText(label, { class: "label", x, y: y + 4, "text-anchor": anchor }),
    ];
  });
}

// A series has `points` of [x, y], a `stroke`, a `title`, and may have `dots`, a `label`, or be a `guide`.
// An axis has a `title` and a way to `spell` its ticks. `marks` are labelled places across.
export function plot(holder, height, across, up, allSeries) {
  const fits = (value, axis) => Number.isFinite(value) && (value >= 0 || !axis.isLog);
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
    [...points.map((point) => point[0]), ...(across.marks ?? []).map(({ at }) => at)],
    left,
    right,
  );
  const y = scaleOf(
    up,
    points.map((point) => point[1]),
    bottom,
    top,
  );
  const frame = [
    ...x.ticks.map((tick) =>
      shape("path", { class: "rule", d: `M${x.at(tick)} ${top}V${bottom}` }),
    ),
    ...y.ticks.map((tick) =>
      shape("path", { class: "rule", d: `M${left} ${y.at(tick)}H${right}` }),
    ),
    ...x.ticks.map((tick) => svgText(across.spell(tick), { x: x.at(tick), y: bottom + 17 })),
    ...y.ticks.map((tick) =>
      svgText(up.spell(tick), { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }),
    ),
    svgText(across.title, { x: (left + right) / 2, y: height - 6 }),
    svgText(up.title, { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }),
  ];
  const marks = (across.marks ?? []).flatMap(({ at, label }) => [
    shape("path", { class: "guide", d: `M${x.at(at)} ${top}V${bottom}` }),
    svgText(label, {
      class: "mark",
      transform: `translate(${x.at(at) + 4} ${top}) rotate(90)`,
      "text-anchor": "start",
    }),
  ]);
  const curves = series.map(({ points, stroke, title = "", dots, guide }) => {
    const placed = points.map((point) => [x.at(point[0]), y.at(point[1])]);
    const look = guide ? { class: "guide" } : { ...stroke, "stroke-width": 1.8 };
    const radius = dots ?? (placed.length === 1 && !guide ? 3 : 0);
    return shape(
      "g",
      { "aria-label": title },
      shape("polyline", { points: placed.join(" "), fill: "none", ...look }),
      ...(radius
        ? placed.map(([cx, cy]) => shape("circle", { cx, cy, r: radius, fill: stroke.stroke }))
        : []),
    );
  });
  const values = series
    .filter(({ guide }) => !guide)
    .flatMap(({ points, title, label }) =>
      points.map(([a, b]) => ({ series: title, label, x: a, y: b, cx: x.at(a), cy: y.at(b) })),
    );
  const named = dotLabels(
    values.filter(({ label }) => label),
    width,
    top,
    bottom,
  );
  const svg = shape(
    "svg",
    {
      width,
      height,
      tabindex: 0,
      role: "application",
      "aria-roledescription": "plot. Arrow keys move between its points",
      "aria-label": `${up.title} against ${across.title}`,
    },
    ...frame,
    ...marks,
    ...curves,
    ...named,
  );
  addPlotCursor(svg, values, across, up);
  holder.replaceChildren(svg);
}
