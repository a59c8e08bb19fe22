// What each term means, shown beside the table or the grid that uses it.
import { element } from "./dom.js";

const MEANINGS = {
  Variant: "One model, or one way to train it. A blend is a weighted mix of several.",
  LogLoss: "The error of the probabilities. Lower is better, and 0 is perfect.",
  SquaredError: "The mean squared gap between the probability and the outcome. Lower is better.",
  AucLoss:
    "How often a row without a click outranks one with: the share of pairs ranked wrongly. 0 is perfect, and 0.5 is guessing.",
  "Click ratio": "Predicted clicks over real clicks. 1 is right, and 1.1 is 10% too many.",
  "Non-zero": "How many learned numbers the model keeps. Fewer make a smaller model.",
  "Blend weight": "The share that this part has in the blend's predictions.",
  Change:
    "How much the error differs from the control's; below 0 is better. The true change lies in the bracketed range 95 times in 100.",
  GroupAucLoss: "AucLoss, counting only rows of the same group, such as the ads of one auction.",
  NdcgLoss: "How far from the top of its group a clicked row is put. 0 is perfect.",
};

export const meanings = (terms) =>
  element(
    "dl",
    {},
    ...terms.map((term) =>
      element("div", {}, element("dt", {}, term), " ", element("dd", {}, MEANINGS[term])),
    ),
  );
