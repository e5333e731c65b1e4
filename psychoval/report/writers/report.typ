#let report = json("report.json")
#let colour(name) = rgb(report.colours.at(name))
#let small(body) = {
  set text(8pt, fill: colour("grey"))
  body
}
#let led(it) = if it.lead == "" { it.lines.first() } else [#strong(it.lead) #it.lines.first()]
#let name(exhibit) = if exhibit.kind == "table" [Table~#exhibit.number] else [Figure~#exhibit.number]

#set document(title: report.title)
#set text(10pt, font: ("Arial", "Liberation Sans", "Helvetica", "Libertinus Serif"), hyphenate: false)
#set par(leading: 0.55em, spacing: 0.95em)
#set page(
  "us-letter",
  margin: 1in,
  header: small(report.study),
  footer: small[#report.title #h(1fr) Page #context counter(page).display("1 of 1", both: true)],
)
#show heading: set text(fill: colour("ink"))
#show heading: set block(above: 1.6em, below: 0.9em)
#show figure: set block(breakable: true, sticky: true, above: 1.2em, below: 0.55em)
#show figure: it => align(left, text(9.5pt, fill: colour("ink"), strong[
  #it.supplement~#it.counter.display(). #it.caption.body
]))
#show outline.entry: set block(above: 0.55em)
// A word too long for its column may break anywhere.
#show regex("[^\s]{21,}"): it => it.text.clusters().map(box).join()

#let cell(value, kind) = if kind == "status" and value in report.statuses {
  text(fill: rgb(report.statuses.at(value)), strong(value))
} else { value }

// The header is laid out anew on each page, so it can count them.
#let continued(exhibit, part) = {
  let pages = counter(exhibit.anchor + "_" + str(part))
  pages.step()
  context if part > 0 or pages.get().first() > 1 { pad(bottom: 5pt, small[#name(exhibit), continued]) }
}

#let tabulate(grid, title) = {
  set text(grid.font_size * 1pt)
  set par(leading: 0.45em)
  set table.cell(breakable: false)
  table(
    columns: grid.widths.map(width => width * 1pt),
    align: (x, y) => (if grid.kinds.at(x) == "number" { right } else { left }) + (if y == 0 { bottom } else { top }),
    inset: (x, y) => (left: (report.padding + grid.indents.at(x)) * 1pt, right: report.padding * 1pt, y: 3.4pt),
    stroke: none,
    table.header(
      table.cell(colspan: grid.header.len(), inset: 0pt, align: left, title),
      table.hline(stroke: 0.9pt + colour("ink")),
      ..grid.header.map(label => text(fill: colour("ink"), strong(label))),
      table.hline(stroke: 0.5pt + colour("ink")),
    ),
    ..for (row, ruled) in grid.rows.zip(grid.ruled) {
      if ruled { (table.hline(stroke: 0.3pt + colour("rule")),) }
      row.zip(grid.kinds).map(pair => cell(..pair))
    },
    table.hline(stroke: 0.9pt + colour("ink")),
  )
}

#let exhibit(it) = {
  // The caption of a table that may break needs room for the first rows too.
  let room = if it.grids != () and not it.grids.first().short { 95pt } else { 0pt }
  block(breakable: false, sticky: true, above: 1.5em, below: 0pt, width: 100%, {
    if it.finding != "" { block[#it.finding (#name(it))] }
    figure([], kind: if it.kind == "table" { table } else { image }, caption: it.title)
    if it.population != "" { block(above: 0.55em, small(it.population)) }
    v(room)
  })
  v(-room)
  let noted = it.footnotes != ()
  if it.picture != none {
    block(sticky: noted, spacing: 0.6em, image(it.anchor + ".png", width: it.picture.width * 1in, alt: it.title))
  }
  for (part, grid) in it.grids.enumerate() {
    let sticky = noted and grid.short and part + 1 == it.grids.len()
    let above = if part > 0 { 1.3em } else { 0.6em }
    block(breakable: not grid.short, sticky: sticky, above: above, below: 0.6em, tabulate(grid, continued(it, part)))
  }
  if noted {
    block(breakable: false, above: 0.6em, below: 1.6em, {
      for note in it.footnotes { block(spacing: 0.55em, small(note)) }
    })
  }
}

#block(above: 2em, text(24pt, fill: colour("ink"), strong(report.title)))
#text(13pt, fill: colour("grey"), report.study)
#line(length: 100%, stroke: 1.5pt + colour("ink"))
#grid(
  columns: 2, column-gutter: 1.5em, row-gutter: 0.7em,
  ..report.facts.pairs().map(((name, fact)) => (text(fill: colour("grey"), name), fact)).flatten(),
)
#outline(indent: 1.5em)
#let lists = for (kind, target, title) in (("table", table, "Tables"), ("figure", image, "Figures")) {
  if report.elements.any(element => element.kind == kind) {
    show outline.entry: set text(9pt)
    outline(title: title, target: figure.where(kind: target))
  }
}
#if not report.lists_last { lists }

#for element in report.elements {
  if element.kind == "heading" {
    if element.new_page { pagebreak() }
    heading(
      level: element.level,
      numbering: (..) => element.number,
      outlined: element.listed,
      bookmarked: true,
      element.title,
    )
  } else if element.kind == "paragraph" {
    par(led(element))
  } else if element.kind == "alert" {
    block(fill: colour("alert"), inset: 7pt, width: 100%, led(element))
  } else if element.kind == "bullets" {
    list(spacing: 0.8em, ..element.lines)
  } else if element.kind == "references" {
    set text(8pt)
    set par(hanging-indent: 1.5em, leading: 0.4em, spacing: 0.6em)
    for line in element.lines { par(line) }
  } else if element.kind == "listing" {
    raw(element.lines.join("\n"), block: true)
  } else {
    exhibit(element)
  }
}
#if report.lists_last { pagebreak(); lists }
