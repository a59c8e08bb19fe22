// The card that gives one cell's figures.
import { CLICK_RATIO, compare, data, METRICS, metricOf, titleOf } from "./data.js";
import { byId, count, element, fixed, rate, shortened, table, withInterval } from "./dom.js";
import { state } from "./state.js";

export const spelled = (slice, metric, variant) =>
  fixed(metricOf(slice, metric, variant), metric === CLICK_RATIO ? 3 : 5);

export function showDetails(slice, variant, x, y) {
  const variants = [...new Set([variant, state.control])];
  const changes = (metric) =>
    metric === CLICK_RATIO ? "" : withInterval(compare(slice, metric, variant, state.control));
  const rows = METRICS.map((name, metric) => [
    name,
    ...variants.map((each) => spelled(slice, metric, each)),
    ...(variants.length > 1 ? [changes(metric)] : []),
  ]);
  const head = ["", ...variants.map((each) => shortened(data.variants[each])), "Change (95%)"];
  const sizes = `${count(slice.rows)} rows, ${count(slice.clicks)} clicks, `;
  const gap = slice.isComplete ? "" : ". Its first rows may be among (all others)";
  const card = byId("details");
  card.replaceChildren(
    element("p", {}, element("strong", {}, titleOf(slice))),
    element(
      "p",
      { className: "faint" },
      `${sizes}${rate(slice.weightedClicks / slice.weight)} clicked${gap}`,
    ),
    table(head.slice(0, rows[0].length), rows),
  );
  card.hidden = false;
  card.style.left = "0";
  const fitsBelow = y + 20 + card.offsetHeight < innerHeight;
  card.style.top = `${Math.max(0, fitsBelow ? y + 20 : y - 20 - card.offsetHeight)}px`;
  card.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - card.offsetWidth - 20))}px`;
}

export function hideDetails() {
  byId("details").hidden = true;
}
