// Loss over time, size against loss, and predicted against observed click rate.
import { strokeOf } from "./colours.js";
import { addBoxes } from "./controls.js";
import { data, LOG_LOSS, labels, metricOf, overall, slicings } from "./data.js";
import { byId, count, fixed, percent, shape } from "./dom.js";
import { plot } from "./plot.js";
import { ranked, state } from "./state.js";

const FEWEST_CLICKS = 100;
const POOLS = [1, 2, 3, 6, 12, 24];
const curveOrder = [...new Set([0, ...ranked])];
const shownCurves = () => curveOrder.filter((variant) => state.curves.includes(variant));
const short = (value) => String(Number(value.toPrecision(6)));
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 })
  .format;
export const curveOf = (variant) => ({
  stroke: strokeOf(curveOrder.indexOf(variant)),
  title: labels[variant],
});
const lossAxis = { title: "LogLoss", spell: short, exact: (value) => fixed(value, 5) };

export function seriesKey(variant) {
  const line = shape("path", { d: "M0 5H26", "stroke-width": 3, ...curveOf(variant).stroke });
  return shape("svg", { width: 26, height: 10, "aria-hidden": true }, line);
}

// Counts rows from `first`, a row of the model's life, and marks the amendments since then.
export function rowsAxis(title, first) {
  const rows = new Set(data.model.amendments.map(([row]) => row).filter((row) => row >= first));
  const marks = [...rows].map((row) => ({ at: row - first, label: "amended" }));
  return { title, spell: compact, exact: count, marks };
}

export function setUpCharts() {
  addBoxes("series", "curves", curveOrder, (variant) => [seriesKey(variant), labels[variant]]);
}

function byHour() {
  const hourOf = ({ name }) => Date.parse(`${name.replace(" ", "T")}Z`) / 3.6e6;
  const hours = slicings
    .find(({ isHours }) => isHours)
    .slices.filter((slice) => Number.isFinite(hourOf(slice)));
  // Hours with few clicks are pooled, or noise would be all that the curves show.
  const clicks = hours.reduce((sum, slice) => sum + slice.clicks, 0);
  const sizes = POOLS.filter((size) => size === 1 || hours.length / size >= 12);
  const size = sizes.find((n) => (n * clicks) / hours.length >= FEWEST_CLICKS) ?? sizes.at(-1);
  const pools = Map.groupBy(
    hours.filter(({ weight }) => weight > 0),
    (slice) => size * Math.floor(hourOf(slice) / size),
  );
  const meanLoss = (pool, variant) =>
    pool.reduce((sum, slice) => sum + slice.weight * metricOf(slice, LOG_LOSS, variant), 0) /
    pool.reduce((sum, slice) => sum + slice.weight, 0);
  const exact = (hour) => new Date(hour * 3.6e6).toISOString().slice(0, 16).replace("T", " ");
  const spell = (hour) => (pools.size > 1 ? exact(hour).replace(" 00:00", "") : exact(hour));
  return {
    axis: {
      title: size > 1 ? `Time (UTC), ${size} hours in each point` : "Hour (UTC)",
      spell,
      exact,
      reach: 0.5,
      room: 170,
      steps: [1, 3, 6, 12, 24, 48, 168, 336, 720, 2184],
    },
    xs: [...pools.keys()],
    lossesOf: (variant) => [...pools.values()].map((pool) => meanLoss(pool, variant)),
  };
}

function byRows() {
  const { rows, losses } = data.timeline;
  return {
    axis: rowsAxis(
      "Rows seen",
      data.is_progressive ? data.model.first_row : Number.POSITIVE_INFINITY,
    ),
    xs: rows,
    lossesOf: (variant) => losses[variant],
  };
}

function drawTime() {
  const { axis, xs, lossesOf } = state.clock === "hour" ? byHour() : byRows();
  const [isChange, base] = [state.scale === "change", lossesOf(state.control)];
  const up = isChange
    ? { title: "Change in LogLoss", spell: (value) => `${short(value)}%`, exact: percent }
    : lossAxis;
  const series = shownCurves().map((variant) => ({
    ...curveOf(variant),
    points: lossesOf(variant).map((loss, i) => [
      xs[i],
      isChange ? 100 * (loss / base[i] - 1) : loss,
    ]),
  }));
  plot(byId("time-chart"), 280, axis, up, series);
}

function drawSizes() {
  const series = curveOrder.map((variant) => ({
    ...curveOf(variant),
    points: [[data.nonzero[variant], metricOf(overall, LOG_LOSS, variant)]],
    dots: 5,
    label: labels[variant],
  }));
  const across = {
    title: "Non-zero weights",
    spell: compact,
    exact: count,
    isLog: true,
  };
  plot(byId("size-chart"), Math.max(340, 80 + 20 * series.length), across, lossAxis, series);
}

function drawReliability() {
  const curve = (variant, [predicted, observed], stage = "") => ({
    ...curveOf(variant),
    title: labels[variant] + stage,
    points: predicted.map((value, i) => [value, observed[i]]),
    dots: 2.5,
  });
  const series = shownCurves().flatMap((variant) => {
    if (!data.calibration.length) return [curve(variant, data.reliability[variant])];
    const [before, after] = data.calibration[variant];
    const dotted = { ...curveOf(variant).stroke, "stroke-dasharray": "2 4" };
    return [
      { ...curve(variant, before, ", before calibration"), stroke: dotted, dots: 0 },
      curve(variant, after, ", after calibration"),
    ];
  });
  byId("calibration-note").hidden = !data.calibration.length;
  const xs = series.flatMap(({ points }) => points.map(([x]) => x)).filter((x) => x > 0);
  const diagonal = { guide: true, points: [Math.min(...xs), Math.max(...xs)].map((x) => [x, x]) };
  const axis = (title) => ({
    title,
    isLog: true,
    spell: (value) => `${short(100 * value)}%`,
    exact: (value) => `${Number((100 * value).toPrecision(3))}%`,
  });
  const across = axis("Predicted, in groups of equal weight");
  plot(byId("reliability-chart"), 340, across, axis("Observed"), [diagonal, ...series]);
}

export function drawCharts() {
  drawTime();
  drawSizes();
  drawReliability();
}
