// What the page opens on: which variant is better, by how much, and where it is worse.
import {
  AUC_LOSS,
  CLICK_RATIO,
  data,
  LOG_LOSS,
  labels,
  metricOf,
  overall,
  showsParts,
  slicings,
  titleOf,
  unpacked,
} from "./data.js";
import { spelled, spelledChange } from "./details.js";
import {
  button,
  byId,
  count,
  counted,
  DASH,
  element,
  fixed,
  rate,
  table,
  withInterval,
} from "./dom.js";
import { showCell } from "./grid.js";
import { meanings } from "./meanings.js";
import { change, isCompared, shownVariants, state } from "./state.js";

const MOST_BUTTONS = 2;
const STRICTER =
  "A slice is listed as worse only if it still is after allowing for the number of slices tested. So a slice can be coloured in the grid and not be listed here.";
const COMPARING = `LogLoss can be compared only between models scored on the same rows. For a fair comparison, run: trenches evaluate NEW ROWS --against OLD --report FILE.html`;

export function drawFacts() {
  const more = data.input_count - data.inputs.length;
  const inputs = data.inputs.join(", ") + (more ? ` and ${count(more)} more` : "");
  const clicked = data.click_rate === null ? "" : `, ${rate(data.click_rate)} clicked`;
  const how = data.is_progressive ? "each scored before it was learned" : "scored without learning";
  byId("facts").textContent =
    `${counted(data.rows, "row")} of ${inputs}${clicked}, ${how}` +
    (data.interrupted ? ", stopped early" : "");
  const loss = fixed(metricOf(overall, LOG_LOSS, data.variants.indexOf(data.model.subject)), 5);
  const run = data.is_progressive ? "trained" : "evaluated";
  document.title = `${data.file}: ${run} on ${inputs}, LogLoss ${loss}`;
}

// A comparison is the headline, unless it is only one of a blend with its parts.
function sentences() {
  const paragraphs = (lines, className) => lines.map((line) => element("p", { className }, line));
  const name = data.variants[state.control];
  const compared = data.verdicts[state.control]?.lines ?? [
    `There are no intervals against ${name}.`,
  ];
  const cautions = isCompared && data.rows ? [...compared] : [];
  const opening = [...data.opening];
  const headline = (cautions.length && !showsParts ? cautions : opening).shift();
  return [
    element("h1", {}, headline),
    ...paragraphs(opening, "opening"),
    ...paragraphs(cautions, "caution"),
  ];
}

function partsLine() {
  const toggle = button(showsParts ? "Hide the parts" : "Show the parts", () => {
    change({ parts: !showsParts });
    location.reload();
  });
  return element("p", { id: "parts", className: "faint" }, ...data.parts, " ", toggle);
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
      const [found, low, high] = ["", "_low", "_high"].map(
        (end) => standings?.[variant][`${name}_change${end}`] ?? Number.NaN,
      );
      if (!isCompared) return [own];
      return [own, variant === state.control ? "" : withInterval({ change: found, low, high })];
    }),
  ]);
  const head = ["GroupAucLoss", "NdcgLoss"].flatMap((name) =>
    isCompared ? [name, "Change (95%)"] : [name],
  );
  return [
    element("h2", {}, `Ranking within ${counted(data.groups, "group")} of ${data.group}`),
    element("p", { className: "faint" }, `Of the groups, there are ${data.usable_groups}.`),
    scrolling("group-ranking", table(["Variant", ...head], rows)),
    meanings(["GroupAucLoss", "NdcgLoss"]),
  ];
}

const nameOf = (variant) => data.variants[variant];
const scrolling = (id, child) => element("div", { id, className: "scrolls", tabIndex: 0 }, child);

// Its interval is approximate, so the verdict leaves it to the grid.
const aucChange = (variant) => spelledChange(overall, AUC_LOSS, variant).replace(/ \(.*/, "");

function variantRow(variant) {
  const own = [LOG_LOSS, AUC_LOSS, CLICK_RATIO].map((metric) => spelled(overall, metric, variant));
  const [name, cells] = [nameOf(variant), [...own, count(data.nonzero[variant])]];
  if (showsParts) cells.push(data.blend_weights[variant]?.toFixed(3) ?? "");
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
  const rows = shownVariants().map(variantRow);
  const own = ["LogLoss", "AucLoss", "Click ratio", "Non-zero"];
  if (showsParts) own.push("Blend weight");
  const changes = ["Overall", "LogLoss change (95%)", "AucLoss change"];
  const head = isCompared ? [...changes, ...own, "Worse slices"] : own;
  byId("verdict").replaceChildren(
    ...sentences(),
    scrolling("standings", table(["Variant", ...head], rows)),
    element("p", { id: "more-slices" }),
    meanings(["Variant", ...(isCompared ? ["Change"] : []), ...own]),
    data.parts.length ? partsLine() : "",
    isCompared ? "" : element("p", { className: "faint" }, COMPARING),
    isCompared && slicings.length > 1 ? element("p", { className: "faint" }, STRICTER) : "",
    ...data.warnings.map((line) => element("p", { className: "faint" }, `Warning: ${line}`)),
    ...(data.groups === null ? [] : groupTable()),
  );
}
