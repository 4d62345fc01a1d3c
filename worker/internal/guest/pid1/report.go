//go:build linux

package main

import (
	"bytes"
	"strconv"
)

const maxReport = 4 << 20

// reportReader parses what a session's interpreter says of itself. Each report ends with a NUL, and there are two kinds:
//
//	S<exit status> <working directory>     after every script
//	D<script that restores its state>      when the interpreter exits
type reportReader struct {
	// status holds the latest exit status that has not been received.
	status  chan int
	saved   savedState
	partial []byte
}

func (r *reportReader) Write(p []byte) (int, error) {
	rest := p
	for {
		piece, after, complete := bytes.Cut(rest, []byte{0})
		if len(r.partial) <= maxReport {
			r.partial = append(r.partial, piece...)
		}
		if !complete {
			return len(p), nil
		}
		r.parse(r.partial)
		r.partial = nil
		rest = after
	}
}

func (r *reportReader) parse(report []byte) {
	if len(report) == 0 || len(report) > maxReport {
		return
	}
	body := report[1:]
	switch report[0] {
	case 'D':
		r.saved.restoreScript = body
	case 'S':
		number, dir, _ := bytes.Cut(body, []byte(" "))
		exit, _ := strconv.Atoi(string(number))
		r.saved.dir = string(dir)
		r.forgetStatus()
		r.status <- exit
	}
}

func (r *reportReader) forgetStatus() {
	select {
	case <-r.status:
	default:
	}
}
