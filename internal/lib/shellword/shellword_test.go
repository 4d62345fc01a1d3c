package shellword_test

import (
	"os/exec"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
)

func TestTheShellReadsBackOneWord(t *testing.T) {
	for _, text := range []string{"", "a/b.txt", "two words", "it's", "$(echo no)", "`echo no`", "*", "~", "a\nb", `\`, "a\n", "x=y"} {
		for _, word := range []string{shellword.Quote(text), shellword.QuoteIfNeeded(text)} {
			printed, err := exec.Command("/bin/sh", "-c", "set -- "+word+`; printf '%s:%s' $# "$1"`).Output()
			if err != nil || string(printed) != "1:"+text {
				t.Errorf("the shell read %s as %q (%v), want the one word %q", word, printed, err, text)
			}
		}
	}
}
