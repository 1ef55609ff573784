# Turns a --help text into roff. A line that is indented by two spaces is a term; its description follows after two
# spaces or more, or on deeper lines. With top=1 the text opens the page; otherwise it is a section named `heading`.
function escaped(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return (text ~ /^[.']/ ? "\\&" : "") text
}

function describe() {
  if (top && !described++) print ".SH DESCRIPTION"
}

NR == 1 {
  print top ? ".SH SYNOPSIS" : ".SS " escaped(heading)
  sub(/^Usage: /, "")
  print "\\fB" escaped($0) "\\fR"
  fresh = 1
  next
}

/^ *$/ {
  fresh = 1
  next
}

/^  [^ ]/ {
  describe()
  line = substr($0, 3)
  gap = match(line, /  +/)
  print ".TP"
  print "\\fB" escaped(gap ? substr(line, 1, gap - 1) : line) "\\fR"
  if (gap) print escaped(substr(line, gap + RLENGTH))
  fresh = 1
  next
}

/^ / {
  sub(/^ +/, "")
  print escaped($0)
  next
}

{
  describe()
  if (/:$/ && fresh) {
    print ".SS " escaped(substr($0, 1, length($0) - 1))
  } else {
    if (fresh) print ".PP"
    print escaped($0)
  }
  fresh = 0
}
