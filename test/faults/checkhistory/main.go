// Command checkhistory validates a history that a failed run of the fault harness has saved, and prints each violation:
//
//	go run ./test/faults/checkhistory < history.json
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/gauntlet-grid/gauntlet/test/faults/internal/history"
	"github.com/gauntlet-grid/gauntlet/test/faults/internal/validate"
)

func main() {
	var h history.History
	if err := json.NewDecoder(os.Stdin).Decode(&h); err != nil {
		log.Fatalf("standard input is not a saved history: %v", err)
	}
	violations := validate.Check(&h)
	for _, violation := range violations {
		fmt.Println(violation)
	}
	if len(violations) > 0 {
		os.Exit(1)
	}
}
