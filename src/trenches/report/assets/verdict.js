// What the page opens on: which variant is better, by how much, and where it is worse.
import {
  AUC_LOSS,
  CLICK_RATIO,
  data,
  LOG_LOSS,
  labels,
  metricOf,
  overall,
  slicings,
  titleOf,
  unpacked,
} from "./data.js";
import { spelled, spelledChange } from "./details.js";
import { button, byId, count, DASH, element, fixed, rate, table, withInterval } from "./dom.js";
import { showCell } from "./grid.js";
import { isCompared, shownVariants, state } from "./state.js";

const MOST_BUTTONS = 2;
const STRICTER =
  "A slice is listed as worse only if it still is after allowing for the number of slices tested. So a slice can be coloured in the grid and not be listed here.";
const HAS_BLEND = data.blend_weights.some((weight) => weight !== null);

export function drawFacts() {
  const more = data.input_count - data.inputs.length;
  const inputs = data.inputs.join(", ") + (more ? ` and ${count(more)} more` : "");
  const clicked = data.click_rate === null ? "" : `, ${rate(data.click_rate)} clicked`;
  const how = data.is_progressive ? "each scored before it was learned" : "scored without learning";
  byId("facts").textContent =
    `${count(data.rows)} rows of ${inputs}${clicked}, ${how}` +
    (data.interrupted ? ", stopped early" : "");
}

function sentences() {
  if (!data.rows) return ["No rows were scored."];
  const loss = metricOf(overall, LOG_LOSS, 0);
  const gain = 100 * (1 - loss / data.baseline_log_loss);
  const against = `${fixed(Math.abs(gain), 2)}% ${gain > 0 ? "better" : "worse"} than always predicting the mean`;
  const own = `LogLoss is ${fixed(loss, 5)}${Number.isFinite(gain) ? `, ${against}` : ""}.`;
  if (!isCompared) return [own];
  const name = data.variants[state.control];
  const lines = data.verdicts[state.control]?.lines ?? [`There are no intervals against ${name}.`];
  return HAS_BLEND && state.control === 0 ? [`The blend's ${own}`, ...lines] : lines;
}

function worseSlices(variant) {
  const places = unpacked(data.verdicts[state.control].worse[variant], Uint16Array);
  const slices = Array.from(
    { length: places.length / 2 },
    (_, i) => slicings[places[2 * i]].slices[places[2 * i + 1]],
  );
  const buttons = (shown) =>
    shown.map((slice) => button(titleOf(slice), () => showCell(slice, variant)));
  const rest = slices.slice(MOST_BUTTONS);
  const more = button(`and ${count(rest.length)} more`, () => {
    const intro = `${labels[variant]} is also worse in these, the costliest first: `;
    byId("more-slices").replaceChildren(intro, ...buttons(rest));
    byId("more-slices").querySelector("button").focus();
  });
  const first = slices.length ? buttons(slices.slice(0, MOST_BUTTONS)) : ["none"];
  return element("span", {}, ...first, rest.length ? more : "");
}

function groupTable() {
  const standings = data.verdicts[state.control]?.standings;
  const rows = shownVariants().map((variant) => [
    nameOf(variant),
    ...["group_auc_loss", "ndcg_loss"].flatMap((name, metric) => {
      const loss = data.group_losses[variant][metric];
      const own = loss === null ? `${DASH} no group to rank` : fixed(loss, 5);
      const [change, low, high] = ["", "_low", "_high"].map(
        (end) => standings?.[variant][`${name}_change${end}`] ?? Number.NaN,
      );
      if (!isCompared) return [own];
      return [own, variant === state.control ? "" : withInterval({ change, low, high })];
    }),
  ]);
  const head = ["GroupAucLoss", "NdcgLoss"].flatMap((name) =>
    isCompared ? [name, "Change (95%)"] : [name],
  );
  return [
    element("h2", {}, `Ranking within ${count(data.groups)} groups of ${data.group}`),
    element("p", { className: "faint" }, `Of the groups, there are ${data.usable_groups}.`),
    scrolling("group-ranking", table(["Variant", ...head], rows)),
  ];
}

const nameOf = (variant) => element("span", {}, data.variants[variant]);
const scrolling = (id, child) => element("div", { id, className: "scrolls", tabIndex: 0 }, child);

// Its interval is approximate, so the verdict leaves it to the grid.
const aucChange = (variant) => spelledChange(overall, AUC_LOSS, variant).replace(/ \(.*/, "");

function variantRow(variant) {
  const own = [LOG_LOSS, AUC_LOSS, CLICK_RATIO].map((metric) => spelled(overall, metric, variant));
  const [name, cells] = [nameOf(variant), [...own, count(data.nonzero[variant])]];
  if (HAS_BLEND) cells.push(data.blend_weights[variant]?.toFixed(3) ?? "");
  if (!isCompared) return [name, ...cells];
  if (variant === state.control) return [name, "control", "", "", ...cells, ""];
  const standing = data.verdicts[state.control]?.standings[variant];
  const className = ["better", "worse"].includes(standing?.verdict) ? standing.verdict : "faint";
  return [
    name,
    element("span", { className }, standing?.verdict ?? ""),
    spelledChange(overall, LOG_LOSS, variant),
    aucChange(variant),
    ...cells,
    standing ? worseSlices(variant) : "",
  ];
}

export function drawVerdict() {
  const [headline, ...cautions] = sentences();
  const rows = shownVariants().map(variantRow);
  const own = ["LogLoss", "AucLoss", "Click ratio", "Non-zero"];
  if (HAS_BLEND) own.push("Blend weight");
  const changes = ["Overall", "LogLoss change (95%)", "AucLoss change"];
  const head = isCompared ? [...changes, ...own, "Worse slices"] : own;
  byId("verdict").replaceChildren(
    element("h1", {}, headline),
    ...cautions.map((line) => element("p", { className: "caution" }, line)),
    scrolling("standings", table(["Variant", ...head], rows)),
    element("p", { id: "more-slices" }),
    isCompared && slicings.length > 1 ? element("p", { className: "faint" }, STRICTER) : "",
    ...data.warnings.map((line) => element("p", { className: "faint" }, `Warning: ${line}`)),
    ...(data.groups === null ? [] : groupTable()),
  );
}
