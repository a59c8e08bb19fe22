// The grid's figures as text, to read aloud, search or copy. It shows a page at a time.
import { CLICK_RATIO, labels, METRICS, titleOf } from "./data.js";
import { spelled, spelledChange } from "./details.js";
import { byId, count, table } from "./dom.js";
import { shownSlices } from "./grid.js";
import { change, shownVariants, stackedMetrics, state } from "./state.js";

const [MOST_CELLS, MOST_ROWS, FEWEST_ROWS] = [1500, 100, 10];
let pages = 1;
const pageNumber = () => Math.min(Math.floor(state.page), pages);
const turn = (step) => change({ page: ((pageNumber() - 1 + step + pages) % pages) + 1 });

export function drawSliceTable() {
  byId("slice-list").open = state.table;
  if (!state.table) return;
  const pairs = shownVariants().flatMap((variant) =>
    stackedMetrics().map((metric) => [variant, metric]),
  );
  const all = shownSlices();
  const most = Math.max(FEWEST_ROWS, Math.min(MOST_ROWS, Math.floor(MOST_CELLS / pairs.length)));
  pages = Math.ceil(all.length / most);
  const start = (pageNumber() - 1) * most;
  const end = Math.min(all.length, start + most);
  const cell = (slice, variant, metric) =>
    variant === state.control || metric === CLICK_RATIO
      ? spelled(slice, metric, variant)
      : spelledChange(slice, metric, variant);
  const rows = all
    .slice(start, end)
    .map((slice) => [
      titleOf(slice),
      count(slice.rows),
      count(slice.clicks),
      ...pairs.map((pair) => cell(slice, ...pair)),
    ]);
  const head = pairs.map(([variant, metric]) => `${labels[variant]}: ${METRICS[metric]}`);
  byId("slice-table").replaceChildren(table(["Slice", "Rows", "Clicks", ...head], rows));
  byId("slice-table").scrollTop = 0;
  byId("pages").hidden = pages === 1;
  byId("page").textContent = `${count(start + 1)} to ${count(end)} of ${count(all.length)}`;
}

export function listenToSliceTable() {
  const list = byId("slice-list");
  list.addEventListener("toggle", () => list.open === state.table || change({ table: list.open }));
  byId("previous-page").addEventListener("click", () => turn(-1));
  byId("next-page").addEventListener("click", () => turn(1));
}
