// The grid's figures as text, to read aloud, search or copy.
import { CLICK_RATIO, compare, data, METRICS, titleOf } from "./data.js";
import { spelled } from "./details.js";
import { byId, count, element, shortened, table, withInterval } from "./dom.js";
import { shownSlices } from "./grid.js";
import { shownVariants, state } from "./state.js";

const MOST_CELLS = 4000;

export function drawSliceTable() {
  if (!byId("slice-list").open) return;
  const pairs = shownVariants().flatMap((variant) =>
    state.metrics.map((metric) => [variant, metric]),
  );
  const [all, most] = [shownSlices(), Math.ceil(MOST_CELLS / pairs.length)];
  const cell = (slice, variant, metric) =>
    variant === state.control || metric === CLICK_RATIO
      ? spelled(slice, metric, variant)
      : withInterval(compare(slice, metric, variant, state.control));
  const rows = all
    .slice(0, most)
    .map((slice) => [
      titleOf(slice),
      count(slice.rows),
      count(slice.clicks),
      ...pairs.map((pair) => cell(slice, ...pair)),
    ]);
  const head = pairs.map(
    ([variant, metric]) => `${shortened(data.variants[variant])}: ${METRICS[metric]}`,
  );
  const rest = `${count(all.length - most)} more: sort or match to see them.`;
  byId("slice-table").replaceChildren(
    table(["Slice", "Rows", "Clicks", ...head], rows),
    all.length > most ? element("p", { className: "faint" }, rest) : "",
  );
}
