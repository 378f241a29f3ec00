// Every string below comes from JSON, and Typst shows a string as it is.
#let report = json(bytes(sys.inputs.document))
#let (ink, muted, accent) = (rgb("#1f2933"), rgb("#5b6770"), rgb("#0b5f94"))
#let (wash, hairline) = (rgb("#eef5fa"), 0.4pt + rgb("#cfd6dc"))
#let pixel = 0.7pt

#set document(title: report.title, author: if report.author == "" { () } else { report.author })
#set text(font: "Libertinus Serif", size: 10.5pt, lang: report.lang, fill: ink)
#set par(leading: 0.62em, spacing: 1em)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2.3cm), footer: context {
  set text(size: 8.5pt, fill: muted)
  align(center, counter(page).display("1 / 1", both: true))
})
#set heading(numbering: if report.counted { (..path) => text(fill: accent, path.pos().map(str).join(".")) })
#show heading: set block(above: 1.6em, below: 0.9em)
#show heading.where(level: 1): set text(size: 14.5pt)
#show heading.where(level: 2): set text(size: 11.5pt)

// An option of the command line stays on one line, in a face that keeps its two hyphens apart.
#let option = "\\B--[a-z]{1,20}(?:-[a-z]{1,20}){0,3}\\b"
#show regex(option): word => box(context if "mono" in lower(repr(text.font)) { word } else {
  text(font: "DejaVu Sans Mono", size: 0.8em, word)
})

// A word too long for its line breaks after "_" or the like, or else anywhere. Boxes allow that without
// adding a character. They would also undo joined and right-to-left letters, so those get a space of no width.
#let breakable(body, room: 15cm) = {
  // Measuring is slow, and shorter words are sure to fit.
  let letters = str(calc.max(4, calc.floor(room / 14pt)))
  show regex("[^ \n\u{590}-\u{dff}]{" + letters + ",}"): word => context if measure(word).width <= room { word } else {
    let parts = word.text.matches(regex("[\\W&&[^-]]?" + option + "|[^_./-]*[_./-]+|[^_./-]+")).map(found => found.text)
    parts.map(part => if measure(part).width <= room { (part,) } else { part.clusters() }).flatten().map(box).join()
  }
  show regex("[\u{590}-\u{dff}]_"): end => [#end#sym.zws]
  body
}
#let fitted(body) = layout(cell => breakable(body, room: cell.width))
#let note(body) = text(size: 9.5pt, fill: muted, breakable(body))

#let drawing(picture) = layout(room => {
  let scale = calc.min(pixel, room.width / picture.width, 19cm / picture.height)
  image(bytes(picture.svg), format: "svg", width: picture.width * scale, alt: picture.title)
})

#let chart(node) = {
  let title(picture) = grid.cell(align: center + bottom, text(size: 9.5pt, fitted(picture.title)))
  let kept = block.with(breakable: false, width: 100%, above: 0.7em, below: 0.7em)
  let rows = node.pictures.chunks(node.in_row)
  let followed = node.legend != none or node.caption != ""
  // A figure of up to about half a page is not split.
  let short = rows.map(row => calc.max(..row.map(picture => picture.height))).sum() * pixel < 16cm
  kept(sticky: true, above: 1.6em, text(size: 10pt, weight: "bold", breakable(node.label)))
  for (i, row) in rows.enumerate() {
    let titles = if node.in_row > 1 { row.map(title) + ([],) * (node.in_row - row.len()) } else { () }
    let panels = grid(columns: (1fr,) * node.in_row, gutter: 5pt, align: center, ..titles, ..row.map(drawing))
    kept(sticky: if i == rows.len() - 1 { followed } else { short }, panels)
  }
  kept(below: 1.4em, {
    if node.legend != none { kept(align(center, drawing(node.legend))) }
    note(node.caption)
  })
}

#let cells(node) = {
  if node.caption != "" { block(sticky: true, above: 1.3em, below: 0.7em, note(node.caption)) }
  set text(size: if node.small { 7.3pt } else { 9.3pt }, number-width: "tabular")
  set par(leading: 0.5em)
  let written(value, column) = if node.shares.at(column) == 0 or value.len() < 8 { value } else { fitted(value) }
  let headed = node.header.any(name => name != "")
  for run in node.runs {
    let header = run.map(column => table.cell(align: bottom, strong(written(node.header.at(column), column))))
    let body = for (number, row) in node.rows.enumerate() {
      run.map(column => {
        let value = written(row.at(column), column)
        if node.marked.at(number).at(column) { table.cell(fill: wash, text(fill: accent, strong(value))) } else { value }
      })
    }
    block(breakable: node.breakable, below: 1.3em, table(
      columns: run.map(column => if node.shares.at(column) == 0 { auto } else { node.shares.at(column) * 1fr }),
      align: run.map(column => if node.numeric.at(column) { right } else { left }),
      inset: if node.small { (x: if run.len() < 15 { 4pt } else { 2.6pt }, y: 3pt) } else { (x: if node.roomy { 9pt } else { 5pt }, y: 4pt) },
      stroke: (x, y) => if run.at(x) != node.at("fold", default: none) { (bottom: if y == 0 and headed { 0.8pt + ink } else { hairline }) },
      ..if headed { (table.header(..header),) },
      ..body,
    ))
  }
}

#let facts(node, share: 0.45) = layout(room => {
  let (names, values) = (0, 1).map(side => calc.max(..node.pairs.map(pair => measure(pair.at(side)).width)) + 1pt)
  grid(
    columns: (calc.min(names, calc.max(room.width * share, room.width - values - 15pt)), 1fr),
    column-gutter: 15pt,
    row-gutter: 0.7em,
    ..node.pairs.map(((name, value)) => (text(fill: muted, fitted(name)), fitted(value))).flatten(),
  )
})

#let formula(node) = align(center, block(breakable: false, grid(
  columns: 3,
  align: (right, center, left),
  column-gutter: 0.45em,
  row-gutter: 0.7em,
  ..node.steps.enumerate().map(((i, step)) => (if i == 0 { breakable(node.left, room: 5cm) }, "=", breakable(step, room: 9cm))).flatten(),
)))

#let styled(span) = {
  let body = if "code" in span.styles { raw(span.lines.join(" ")) } else { span.lines.map(text).join(linebreak()) }
  for (style, dress) in (strong: strong, em: emph, s: strike) { if style in span.styles { body = dress(body) } }
  if span.link == "" { body } else { link(span.link, text(fill: accent, underline(body))) }
}

#let shown = (
  prose: node => par(breakable(node.spans.map(styled).join())),
  divider: node => line(length: 100%, stroke: hairline),
  heading: node => heading(level: node.level, breakable(node.title)),
  contents: node => block(above: 2em, below: 2em, breakable: node.entries.len() > 30, {
    block(sticky: true, strong(node.title))
    outline(title: none, depth: 2, indent: 1.2em)
  }),
  paragraph: node => if node.lead {
    block(width: 100%, fill: wash, stroke: (left: 2.5pt + accent), inset: 10pt, text(size: 11pt, breakable(node.text)))
  } else { par(breakable(node.text)) },
  bullets: node => list(spacing: 0.8em, ..node.lines.map(breakable)),
  facts: node => if node.many {
    let halves = node.pairs.chunks(calc.ceil(node.pairs.len() / 2))
    block(below: 1.4em, grid(columns: (1fr, 1fr), column-gutter: 1em, ..halves.map(pairs => facts((pairs: pairs), share: 0.6))))
  } else { block(breakable: node.pairs.len() > 12, below: 1.4em, facts(node)) },
  code: node => block(width: 100%, fill: rgb("#f5f7f9"), inset: 8pt, radius: 3pt, {
    set text(size: 10pt)
    breakable(raw(node.lines.join("\n", default: ""), block: true))
  }),
  formula: formula,
  grid: cells,
  figure: chart,
)

#let nested(node) = if node.kind == "quote" {
  block(width: 100%, stroke: (left: 2pt + hairline.paint), inset: (left: 10pt, y: 2pt), text(fill: muted, [#node.nodes.map(nested).join()]))
} else if node.kind == "listing" {
  let entries = node.entries.map(nodes => [#set par(spacing: 0.8em); #nodes.map(nested).join()])
  if node.start == none { list(spacing: 0.8em, ..entries) } else { enum(spacing: 0.8em, start: node.start, ..entries) }
} else { shown.at(node.kind)(node) }

#block(below: 1.8em, {
  block(below: 1.3em, text(size: 22pt, weight: "bold", breakable(report.title)))
  if report.subtitle != "" { par(text(size: 12pt, fill: muted, breakable(report.subtitle))) }
  if report.author != "" { par(text(size: 11pt, weight: "bold", breakable(report.author))) }
  if report.date != "" { par(text(fill: muted, breakable(report.date))) }
})
#for (node, next) in report.nodes.zip(report.nodes.slice(calc.min(1, report.nodes.len())) + (none,)) {
  let body = nested(node)
  // A sentence stays with what it introduces.
  let introduces = node.kind in ("paragraph", "prose") and node.at("spans", default: ()).map(s => s.lines.join().len()).sum(default: 0) < 400 and next != none and next.kind in ("figure", "facts", "formula", "grid")
  if introduces { block(sticky: true, body) } else { body }
}
