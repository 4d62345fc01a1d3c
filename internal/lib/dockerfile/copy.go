package dockerfile

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// heredocChunk is how many characters of a here-document go on one line. JSON takes at most six bytes for each.
const heredocChunk = 8 << 10

var (
	validOwner    = regexp.MustCompile(`^[\w.@:-]*$`)
	validMode     = regexp.MustCompile(`^(0*[0-7]{1,4}|[ugoa]*([-+=][rwxXstugo]*)+(,[ugoa]*([-+=][rwxXstugo]*)+)*|)$`)
	setsID        = regexp.MustCompile(`^0*[2-7][0-7]{3}$|[+=][rwxXt]*s`)
	validChecksum = regexp.MustCompile(`^(sha256|sha512):([0-9a-f]+)$`)
)

// copyFlags are the flags of a COPY or an ADD. --link is left out, since it changes only how layers are cached.
type copyFlags struct {
	// from is the name in the lowered file.
	from, owner    string
	mode, checksum string
}

func (flags copyFlags) check() error {
	switch {
	case !validOwner.MatchString(flags.owner):
		return fmt.Errorf("--chown=%s names no user", textfile.Quote(flags.owner))
	case !validMode.MatchString(flags.mode):
		return fmt.Errorf("--chmod=%s is not a mode such as 755 or u+x", textfile.Quote(flags.mode))
	case flags.owner != "" && setsID.MatchString(flags.mode): // The engine changes the owner last, which clears those bits.
		return unsupported("--chown with a set-user-ID or set-group-ID mode", "use RUN chmod")
	case flags.checksum != "" && !validChecksum.MatchString(flags.checksum):
		return fmt.Errorf("--checksum=%s is not sha256:HEX or sha512:HEX", textfile.Quote(flags.checksum))
	}
	return nil
}

func (s *stage) lowerCopy(command *instructions.CopyCommand) error {
	from, err := s.source(command.From)
	if err != nil {
		return err
	}
	return s.lowerTransfer("COPY", copyFlags{from: from, owner: command.Chown, mode: command.Chmod}, command.SourcesAndDest)
}

func (s *stage) lowerAdd(command *instructions.AddCommand) error {
	if err := checkAdd(command); err != nil { // Its variables are filled in by now.
		return err
	}
	flags := copyFlags{owner: command.Chown, mode: command.Chmod, checksum: command.Checksum}
	return s.lowerTransfer("ADD", flags, command.SourcesAndDest)
}

// lowerTransfer lowers a COPY or an ADD. The classic builder can neither write a here-document nor change a mode, so such
// files are prepared in a stage of their own and copied from there. That works even if the task's image has no programs.
func (s *stage) lowerTransfer(verb string, flags copyFlags, files instructions.SourcesAndDest) error {
	if err := flags.check(); err != nil {
		return err
	}
	if flags.mode == "" && flags.checksum == "" && len(files.SourceContents) == 0 {
		s.writeCopy(verb, flags, files.SourcePaths, files.DestPath)
		return nil
	}
	toolImage, err := s.findBase(s.ToolImage, "")
	if err != nil {
		return err
	}
	tool := s.newStage(s.index, toolImage)
	var prepared []string
	if flags.mode != "" || flags.checksum != "" {
		for _, source := range files.SourcePaths {
			prepared = append(prepared, tool.fetch(verb, flags, source, preparedDir(len(prepared))))
		}
	} else if len(files.SourcePaths) > 0 {
		s.writeCopy(verb, flags, files.SourcePaths, files.DestPath)
	}
	for _, heredoc := range files.SourceContents {
		prepared = append(prepared, tool.saveHeredoc(heredoc, preparedDir(len(prepared))))
	}
	if flags.mode != "" {
		tool.runScript(`umask 0; chmod -R -- "$1" /prepared/*`, flags.mode)
	}
	if err := s.checkWritten(tool.output); err != nil {
		return err
	}
	s.finish(tool)
	s.writeCopy("COPY", copyFlags{from: tool.name, owner: flags.owner}, prepared, files.DestPath)
	return nil
}

func preparedDir(number int) string { return "/prepared/" + strconv.Itoa(number) }

// fetch brings one source into dir, and returns a source that stands for it there.
func (s *stage) fetch(verb string, flags copyFlags, source, dir string) string {
	if verb == "ADD" && webSource.MatchString(source) {
		s.writeCopy("ADD", copyFlags{}, []string{source}, dir+"/")
		if flags.checksum != "" {
			algorithm, sum, _ := strings.Cut(flags.checksum, ":")
			s.runScript(`cat "$1"/* | "$2sum" | grep -q "^$3 " || { echo "the download has another checksum"; exit 1; }`,
				dir, algorithm, sum)
		}
		return dir + "/*"
	}
	// A pattern must match the same names later, so everything from the folder in which it starts is brought.
	source = path.Join("/", source)
	fixed := source
	for strings.ContainsAny(fixed, `*?[\`) {
		fixed = path.Dir(fixed)
	}
	s.writeCopy("COPY", copyFlags{from: flags.from}, []string{fixed}, path.Join(dir, fixed))
	return path.Join(dir, source)
}

// saveHeredoc writes a here-document to a file in dir, and returns that file's path.
func (s *stage) saveHeredoc(heredoc instructions.SourceContent, dir string) string {
	file := path.Join(dir, path.Base(heredoc.Path))
	arguments := []string{dir, file}
	for chunk := range slices.Chunk([]rune(heredoc.Data), heredocChunk) {
		arguments = append(arguments, string(chunk))
	}
	s.runScript(`mkdir -p "$1"; file=$2; shift 2; printf %s "$@" >"$file"; chmod 644 "$file"`, arguments...)
	return file
}

// writeCopy adds a COPY or an ADD that the classic builder can do by itself.
func (s *stage) writeCopy(verb string, flags copyFlags, sources []string, destination string) {
	words := []string{verb}
	if flags.from != "" {
		words = append(words, "--from="+flags.from)
	}
	if flags.owner != "" {
		words = append(words, "--chown="+flags.owner)
	}
	// With several sources, or a pattern that matches several, the classic builder insists on a folder's final slash.
	isFolder := len(sources) > 1 || s.absolute(destination) == s.workdir
	if isFolder && !strings.HasSuffix(destination, "/") {
		destination += "/"
	}
	s.write(append(words, s.list(literals(append(slices.Clone(sources), destination))...))...)
}
