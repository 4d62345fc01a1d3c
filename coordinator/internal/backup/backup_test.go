package backup

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func read(data []byte) ([]byte, error) {
	state, err := Open(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(state)
}

// FuzzOpen checks that what is written comes back, and that no cut, addition or changed byte goes unnoticed.
func FuzzOpen(f *testing.F) {
	f.Add([]byte("state"), uint(0), byte(1))
	f.Add([]byte("gauntlet backup 1 00000000000000000001\n"), uint(37), byte(3))
	f.Fuzz(func(t *testing.T, state []byte, at uint, flip byte) {
		_, err := read(state)
		if err != nil && !errors.Is(err, ErrInvalid) {
			t.Fatalf("reading any bytes gave %v", err)
		}
		if len(state) == 0 || flip == 0 {
			return
		}
		var file bytes.Buffer
		err = Write(&file, int64(len(state)), bytes.NewReader(state))
		if err != nil {
			t.Fatal(err)
		}
		whole := file.Bytes()
		got, err := read(whole)
		if err != nil || !bytes.Equal(got, state) {
			t.Fatalf("got %q, %v", got, err)
		}
		at %= uint(len(whole))
		changed := bytes.Clone(whole)
		changed[at] ^= flip
		for _, bad := range [][]byte{whole[:at], changed, append(bytes.Clone(whole), flip)} {
			_, err := read(bad)
			if !errors.Is(err, ErrInvalid) {
				t.Fatalf("%q gave %v", bad, err)
			}
		}
	})
}
