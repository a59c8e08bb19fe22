// One cell's figures in words.
import { CLICK_RATIO, compare, labels, METRICS, metricOf, titleOf, whyMissing } from "./data.js";
import { count, counted, DASH, element, fixed, rate, table, withInterval } from "./dom.js";
import { state } from "./state.js";

const missing = (slice, metric) => `${DASH} ${whyMissing(slice, metric)}`;

export function spelled(slice, metric, variant) {
  const value = metricOf(slice, metric, variant);
  return Number.isFinite(value)
    ? fixed(value, metric === CLICK_RATIO ? 3 : 5)
    : missing(slice, metric);
}

export function spelledChange(slice, metric, variant) {
  const compared = compare(slice, metric, variant, state.control);
  return Number.isFinite(compared.change) ? withInterval(compared) : missing(slice, metric);
}

export function cellDetails(slice, variant) {
  const variants = [...new Set([variant, state.control])];
  const changes = (metric) => (metric === CLICK_RATIO ? "" : spelledChange(slice, metric, variant));
  const rows = METRICS.map((name, metric) => [
    name,
    ...variants.map((each) => spelled(slice, metric, each)),
    ...(variants.length > 1 ? [changes(metric)] : []),
  ]);
  const head = ["", ...variants.map((each) => labels[each]), "Change (95%)"];
  const clicked = slice.weight ? `, ${rate(slice.weightedClicks / slice.weight)} clicked` : "";
  const gap = slice.isComplete ? "" : ". Its first rows may be among (all others)";
  const expected = metricOf(slice, CLICK_RATIO, variant) * slice.clicks;
  const predicted = Number.isFinite(expected) ? ` (${count(expected)} predicted)` : "";
  const sizes = `${counted(slice.rows, "row")}, ${counted(slice.clicks, "click")}${predicted}${clicked}${gap}`;
  return [
    element("p", {}, element("strong", {}, titleOf(slice))),
    element("p", { className: "faint" }, sizes),
    table(head.slice(0, rows[0].length), rows),
  ];
}
