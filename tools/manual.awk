# Makes the manual page from the command's own help: awk -v tutti=PATH -v date=DAY -f manual.awk
# `./dev man` runs it. The result is committed, since a cross-compiled command cannot be run.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return (text ~ /^[.']/ ? "\\&" : "") text
}

# A block is "text", "example" (indented lines, kept as they are), "options" or "" (none).
function begin(next_block) {
	if (block == next_block)
		return
	if (block == "example")
		print ".fi\n.RE"
	if (next_block == "text" || next_block == "example" && block != "text")
		print ".PP"
	if (next_block == "example")
		print ".RS 2\n.nf"
	block = next_block
}

# The first line of an option has its name, and the further ones are indented more.
function option(line,    is_first, name) {
	is_first = line ~ /^  (-., |    )--/
	sub(/^ +/, "", line)
	if (is_first) {
		match(line, /^(-., )?--[^ ]+( [A-Z]+( |$))?/)
		name = substr(line, 1, RLENGTH)
		line = substr(line, RLENGTH + 1)
		sub(/ $/, "", name)
		sub(/^ +/, "", line)
		print ".TP\n\\fB" escaped(name) "\\fR"
	}
	if (line != "")
		print escaped(line)
}

function convert(line) {
	if (line == "") {
		begin("")
	} else if (sub(/^Usage: /, "", line)) {
		print "\\fB" escaped(line) "\\fR"
	} else if (line == "Options:") {
		begin("options")
	} else if (block == "options") {
		option(line)
	} else {
		begin(sub(/^  /, "", line) ? "example" : "text")
		print escaped(line)
	}
}

function section(command,    help, line) {
	print ".SH TUTTI " toupper(command)
	help = "'" tutti "' " command " --help"
	while ((help | getline line) > 0)
		convert(line)
	begin("")
}

BEGIN {
	print ".\\\" Made from the help of the command by ./dev man. Do not edit."
	print ".TH TUTTI 1 " date " Tutti"
	print ".SH NAME\ntutti \\- run, measure and examine jobs of the Tutti library"
	print ".SH SYNOPSIS"
	overview = "'" tutti "' --help"
	while ((overview | getline line) > 0) {
		if (sub(/^(Usage:|      ) /, "", line)) {
			print (usages++ ? ".br\n" : "") "\\fB" escaped(line) "\\fR"
		} else if (line ~ /^  [a-z]/) {
			split(line, words, " ")
			commands[++count] = words[1]
			sub(/^ +[a-z]+ +/, "", line)
			print ".TP\n.B " words[1] "\n" escaped(line)
		} else if (line != "" && line != "Commands:") {
			print (paragraphs++ ? ".PP\n" : ".SH DESCRIPTION\n") escaped(line)
		}
	}
	for (i = 1; i <= count; i++)
		section(commands[i])
	exit !count
}
