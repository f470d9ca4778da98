// A sample's report. `export/pdf.py` gives every text and figure.
#let report = json(bytes(sys.inputs.report))

#let ink = rgb("#1c2330")
#let grey = rgb("#566072")
#let rule = 0.5pt + rgb("#d3d8e0")
#let red = rgb("#b3261e")
#let blue = rgb("#2456a6")
#let amber = rgb("#855a00")
#let (tone, tint) = (
  flagged: (red, rgb("#fdeeed")),
  inconclusive: (amber, rgb("#fff6e0")),
  not_flagged: (rgb("#3d4a5c"), rgb("#eef1f5")),
).at(report.screen)

#let soft(body) = text(8pt, fill: grey, weight: "regular", body)
// A long word without spaces, such as a path, may break anywhere. Empty boxes allow that and add no character.
#show regex("[!-~]{36,}"): word => word.text.clusters().join(box())

#set document(title: report.name + " · smearflow")
#set text(9pt, font: "Noto Sans", fill: ink, lang: "en", number-width: "tabular")
#set par(spacing: 0.9em, leading: 0.55em)
#set page(
  paper: "a4",
  margin: (x: 16mm, top: 24mm, bottom: 20mm),
  header: grid(
    columns: (1fr, auto),
    gutter: 12pt,
    align: bottom,
    text(8pt)[#strong(report.name)#if report.patient != "" [ · Patient #report.patient]],
    text(8pt, if report.is_signed [Signed] else [Preliminary]),
  ),
  footer: context soft[#report.notice #h(1fr) Page #counter(page).display() of #counter(page).final().first()],
)
#show heading.where(level: 1): set text(17pt)
#show heading.where(level: 2): set text(11pt)
#show heading.where(level: 2): set block(above: 16pt, below: 7pt)
#set table(stroke: (_, _) => (bottom: rule), inset: (x: 5pt, y: 4pt))

#let flagged(figure) = {
  let colour = (H: red, L: blue).at(figure.flag, default: ink)
  set text(fill: colour, weight: if figure.flag == "" { "regular" } else { "bold" })
  [#figure.value#box(width: 9pt, align(right, text(7.5pt, figure.flag)))]
}

#let bar(row) = box(width: 100%, height: 7pt, fill: rgb("#f4f6f9"), {
  set align(left)
  let share = row.percent
  if share.reference != none {
    let (least, most) = share.reference
    place(dx: least * 1%, box(width: (most - least) * 1%, height: 100%, fill: rgb("#cfe3d4")))
  }
  if row.group == "blast" {
    place(dx: report.acute_pct * 1%, dy: -1pt, line(angle: 90deg, length: 9pt, stroke: (paint: red, dash: (1.5pt, 1pt))))
  }
  if share.bar != none {
    let (low, value, high) = share.bar
    place(dx: low * 1%, dy: 3.5pt, line(length: (high - low) * 1%, stroke: 1pt + ink))
    place(dx: value * 1% - 2pt, dy: 1.5pt, circle(radius: 2pt, fill: ink))
  }
})

#let cell-width = 20.9mm
#let gallery(cells) = grid(
  columns: (cell-width,) * calc.clamp(cells.len(), 1, 8),
  gutter: 4pt,
  ..cells.map(cell => block(breakable: false, {
    set par(leading: 0.35em)
    block(below: 3pt, image(bytes(cell.svg), format: "svg", width: 100%))
    if cell.to_review {
      place(top + left, box(fill: amber, inset: 2pt, text(6pt, fill: white)[to review]))
    }
    if cell.title != "" [#text(6.5pt, strong(cell.title))\ ]
    text(6.5pt, fill: grey, cell.caption)
  })),
)

#soft[#if report.laboratory != "" [#report.laboratory · ]Blood smear report · smearflow]
#v(-4pt)
= #report.name
#for (title, value) in report.facts [#box(inset: (right: 18pt, top: 2pt))[#soft(title)\ #value] ]

#block(width: 100%, fill: tint, stroke: (left: 3pt + tone), inset: 9pt, above: 10pt)[
  #text(12pt, fill: tone, strong(report.verdict)) #h(4pt) #soft(report.meaning)

  #report.reasons

  #for alarm in report.alarms { par(alarm) }
  #for warning in report.warnings {
    block(width: 100%, fill: white, stroke: 0.5pt + amber, inset: 5pt)[#text(fill: amber)[*Warning:*] #warning]
  }
]

== Differential count
#let absolute = report.lines.first().absolute != none
#table(
  columns: (auto,) * (if absolute { 7 } else { 5 }) + (1fr,),
  align: (x, _) => horizon + if x == 0 { left } else { right },
  table.header(
    ..([Type], [Cells], [%#box(width: 9pt)], [95% interval], [Range, %]).map(soft),
    ..if absolute { ([10⁹/L#box(width: 9pt)], [Range, 10⁹/L]).map(soft) },
    pad(left: 8pt, soft[0 #h(1fr) 50 #h(1fr) 100]),
  ),
  ..report
    .lines
    .map(row => (
      if row.is_part { pad(left: 8pt, text(fill: grey, row.title)) } else { row.title },
      row.cells,
      flagged(row.percent),
      soft(row.percent.interval),
      soft(row.percent.range),
      ..if absolute { (flagged(row.absolute), soft(row.absolute.range)) },
      pad(left: 8pt, bar(row)),
    ))
    .flatten(),
)
#for note in report.notes { par(note) }
#soft[#report.legend Green is the range. The dashed line is #report.acute_pct% blasts. #report.ranges]

#if report.comment != "" [
  == Reviewer's comment
  #report.comment
]

== Sign-off
#strong(report.sign_off)

== Red cells and platelets
#report.red_findings

#soft(report.red_notes)
#if report.red_shapes.len() > 0 {
  block(breakable: false, table(
    columns: (30mm, 14mm, 24mm, 40mm),
    align: (left, right, right, left),
    table.header(..([Shape], [%], [95% interval], pad(left: 8pt)[Grade]).map(soft)),
    ..report
      .red_shapes
      .map(row => (row.title, row.percent.value, soft(row.percent.interval), pad(left: 8pt, row.grade)))
      .flatten(),
  ))
}

== Suspicious cells #soft(report.suspicious.note)
#block(breakable: false, gallery(report.suspicious.cells))

#for score in report.scores [
  == #score.title #if score.cells.len() > 0 { soft[with the cells that drove it, strongest first] }
  #block(sticky: true, score.text)
  #block(breakable: false, gallery(score.cells))
]

== Cells by type #soft[least certain first. #report.scale]
#if report.by_type.len() == 0 [No cell was counted.]
// Small galleries stand side by side.
#for group in report.by_type [
  #box(inset: (top: 5pt, right: if group.cells.len() < 8 { 12pt } else { 0pt }), baseline: top)[
    #block(below: 5pt)[#strong(group.title) #soft(group.note)]
    #gallery(group.cells)
  ]
]

== Images
#report.images
#if report.files.len() > 0 {
  set text(7.5pt)
  table(columns: (1fr, 1fr), ..report.files.flatten())
}

#block(breakable: false, above: 16pt)[
  == What made this result
  #grid(
    columns: (auto, 1fr),
    column-gutter: 12pt,
    row-gutter: 5pt,
    ..report.provenance.map(((title, value)) => (soft(title), value)).flatten(),
  )
  #line(length: 100%, stroke: rule)
  #soft(report.limits)
]
