package scorer

// answer is true, false or unknown. Records and attempts spell the same thing as a *bool that may be nil.
type answer uint8

const (
	unknown answer = iota
	no
	yes
)

func answerOf(b *bool) answer {
	if b == nil {
		return unknown
	}
	return yesIf(*b)
}

func yesIf(b bool) answer {
	if b {
		return yes
	}
	return no
}

func (a answer) pointer() *bool {
	if a == unknown {
		return nil
	}
	return new(a == yes)
}

func isTrue(b *bool) bool { return b != nil && *b }

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
