// What each column is worth, the pairs that interact, the blend's weights, and the amendments.
import { curveOf, rowsAxis, seriesKey } from "./charts.js";
import { data, labels, VARIANTS } from "./data.js";
import { byId, counted, DASH, element, fixed, table, withInterval } from "./dom.js";
import { plot } from "./plot.js";

const { blend_weights: blendHistory, interactions, tree_gains: treeGains, amendments } = data.model;
const MOST_COUNTS = 12;

function bar(share, className) {
  const style = { width: `${100 * Math.max(0, share || 0)}%` };
  return element("div", { className: "track" }, element("i", { className, style }));
}

function fillSection(id, rows, head) {
  byId(id).hidden = !rows.length;
  byId(id).append(element("div", { className: "bars" }, table(head, rows)));
}

function importanceRows() {
  const found = (data.importance ?? []).map((each) => ({
    column: each.column,
    change: each.log_loss_change ?? Number.NaN,
    low: each.log_loss_change_low ?? Number.NaN,
    high: each.log_loss_change_high,
  }));
  const largest = Math.max(...found.map(({ change }) => change || 0));
  return found.map((each) => [
    each.column,
    Number.isFinite(each.change) ? withInterval(each) : `${DASH} no loss to compare with`,
    each.low > 0
      ? bar(each.change / largest, "bar")
      : element("span", { className: "faint" }, noBarReason(each)),
  ]);
}

function noBarReason({ low, high }) {
  if (Number.isNaN(low)) return "too few clicks";
  return high < 0 ? "does harm" : "within noise";
}

const blendMembers = VARIANTS.filter((variant) =>
  blendHistory.some(([, weights]) => Object.hasOwn(weights, data.variants[variant])),
);

export function setUpModelSections() {
  fillSection("importance", importanceRows(), ["Column", "LogLoss when shuffled (95%)", ""]);
  if (VARIANTS.length > 1)
    byId("importance").querySelector("h2").append(` to ${data.model.subject}`);
  byId("no-importance").hidden = data.importance !== null;
  const strongest = Math.max(...interactions.map(([, , size]) => size));
  fillSection(
    "interactions",
    interactions.map(([a, b, size]) => [
      `${a} × ${b}`,
      fixed(size, 4),
      bar(size / strongest, "bar"),
    ]),
    ["Columns", "Typical size in log-odds", ""],
  );
  fillSection(
    "history",
    treeGains
      .slice(0, MOST_COUNTS)
      .map(([columns, share]) => [
        columns.join(" × "),
        `${fixed(100 * share, 1)}%`,
        bar(share / treeGains[0][1], "bar"),
      ]),
    ["Counts of", "Share of the trees' gain", ""],
  );
  const { position_effects: positions, outcome_shares: stages } = data.model;
  const highest = Math.max(...positions.map(([, ratio]) => ratio));
  fillSection(
    "positions",
    positions.map(([at, ratio]) => [String(at), fixed(ratio, 3), bar(ratio / highest, "bar")]),
    ["Position", "Odds over the top's", ""],
  );
  fillSection(
    "stages",
    stages.map((share, stage) => [String(stage), `${fixed(100 * share, 1)}%`, bar(share, "bar")]),
    ["Stage", "Share of the outcomes", ""],
  );
  byId("amendments").hidden = !amendments.length;
  byId("amendment-list").append(
    ...amendments.map(([row, changes]) =>
      element("li", {}, `After ${counted(row, "row")}: ${changes.join("; ")}`),
    ),
  );
  byId("blend").hidden = !blendMembers.length;
  byId("blend-key").append(
    ...blendMembers.map((variant) =>
      element("span", { className: "key" }, seriesKey(variant), labels[variant]),
    ),
  );
}

export function drawBlendWeights() {
  if (!blendMembers.length) return;
  const series = blendMembers.map((variant) => ({
    ...curveOf(variant),
    points: blendHistory.map(([row, weights]) => [row, weights[data.variants[variant]]]),
  }));
  const up = { title: "Weight", spell: (value) => String(Number(value.toFixed(3))) };
  plot(byId("blend-chart"), 260, rowsAxis("Rows learned in the model's life", 0), up, series);
}
