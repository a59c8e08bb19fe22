// What the page opens on: which variant is better, by how much, and where it is worse.
import { AUC_LOSS, CLICK_RATIO, compare, data, LOG_LOSS, metricOf, overall } from "./data.js";
import { spelled } from "./details.js";
import { byId, count, element, fixed, percent, rate, table, withInterval } from "./dom.js";
import { showCell } from "./grid.js";
import { isCompared, shownVariants, state } from "./state.js";

const MOST_BUTTONS = 2;
const HAS_BLEND = data.blend_weights.some((weight) => weight !== null);

export function drawFacts() {
  const more = data.input_count - data.inputs.length;
  const inputs = data.inputs.join(", ") + (more ? ` and ${count(more)} more` : "");
  const how = data.is_progressive ? "each scored before it was learned" : "scored without learning";
  byId("facts").textContent =
    `${count(data.rows)} rows of ${inputs}, ${rate(data.click_rate ?? Number.NaN)} clicked, ${how}` +
    (data.interrupted ? ", stopped early" : "");
}

function sentences() {
  if (!data.rows) return ["No rows were scored."];
  if (isCompared) {
    const name = data.variants[state.control];
    return data.verdicts[state.control]?.lines ?? [`There are no intervals against ${name}.`];
  }
  const loss = metricOf(overall, LOG_LOSS, 0);
  const gain = 100 * (1 - loss / data.baseline_log_loss);
  const against = `${fixed(Math.abs(gain), 2)}% ${gain > 0 ? "better" : "worse"} than always predicting the mean`;
  return [`LogLoss is ${fixed(loss, 5)}${Number.isFinite(gain) ? `, ${against}` : ""}.`];
}

function worseSlices(standing, variant) {
  const buttons = standing.worse_slices.slice(0, MOST_BUTTONS).map(({ slicing, slice }) => {
    const button = element("button", { type: "button" }, `${slicing} = ${slice}`);
    button.addEventListener("click", () => showCell(slicing, slice, variant));
    return button;
  });
  const more = standing.worse_slice_count - buttons.length;
  return element(
    "span",
    {},
    ...buttons,
    more ? ` and ${count(more)} more` : buttons.length ? "" : "none",
  );
}

function variantRow(variant) {
  const own = [LOG_LOSS, AUC_LOSS, CLICK_RATIO].map((metric) => spelled(overall, metric, variant));
  const [name, cells] = [data.variants[variant], [...own, count(data.nonzero[variant])]];
  if (HAS_BLEND) cells.push(data.blend_weights[variant]?.toFixed(3) ?? "");
  if (!isCompared) return [name, ...cells];
  if (variant === state.control) return [name, "control", "", "", ...cells, ""];
  const standing = data.verdicts[state.control]?.standings[variant];
  const className = ["better", "worse"].includes(standing?.verdict) ? standing.verdict : "faint";
  return [
    name,
    element("span", { className }, standing?.verdict ?? ""),
    withInterval(compare(overall, LOG_LOSS, variant, state.control)),
    percent(compare(overall, AUC_LOSS, variant, state.control).change),
    ...cells,
    standing ? worseSlices(standing, variant) : "",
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
    element("div", { className: "scrolls" }, table(["Variant", ...head], rows)),
    ...data.warnings.map((line) => element("p", { className: "faint" }, `Warning: ${line}`)),
  );
}
