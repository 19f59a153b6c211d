// The list of the inspector's decisions.
"use strict";

const DECISION_NAMES = {
  reject: translate("Crack rejected"),
  reject_defect: translate("Defect rejected"),
  scale: translate("Scale set from two points"),
  draw: translate("Crack drawn"),
  trim: translate("Crack trimmed"),
  split: translate("Crack split"),
  join: translate("Cracks joined"),
  gauge: translate("Gauge reading"),
  defect: translate("Box added or changed"),
  exclude: translate("Region excluded"),
  finding_remark: translate("Remark on a finding"),
  finding_state: translate("State confirmed"),
  photo_remark: translate("Remark on the photo"),
  reviewed: translate("Photo reviewed"),
  report_text: translate("Report details changed"),
  element_state: translate("Element state confirmed"),
};

function describeDecision({ action, findingIds, label, value }) {
  const details = formatList([findingIds.join(", "), label && formatClassName(label), value]);
  return details ? `${DECISION_NAMES[action]}: ${details}` : DECISION_NAMES[action];
}

const decisionColumns = [
  { title: translate("Photo"), className: "name", renderCell: (decision) => decision.photo },
  { title: translate("Decision"), className: "remark", renderCell: describeDecision },
  { title: translate("Inspector"), renderCell: (decision) => decision.author },
  {
    title: translate("Status"),
    renderCell: ({ isApplied }) =>
      isApplied
        ? createBadge(translate("applied"))
        : createBadge(translate("no longer matches"), "caution"),
  },
];

const decisionPaginator = new Paginator(
  getElement("decision-pages"),
  [25, 100, 1000],
  renderDecisionTable,
);

/** Renders the decisions, with those that no longer match first. */
function renderDecisionTable() {
  const applied = survey.photos.flatMap((photo) => photo.decisions);
  const decisions = [
    ...survey.overview.unmatched,
    ...applied.filter(({ action }) => action !== "reviewed"),
  ];
  const caption = translateCount(decisions.length, "{count} decision", "{count} decisions");
  const page = decisionPaginator.getPage(decisions, caption);
  renderTable(getElement("decision-table"), decisionColumns, page);
  setSectionVisible("decisions", decisions.length > 0);
}
