// This file is laid over internal/cli, of the release and of this checkout, since help texts hide the types of flags.
package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// init prints one line for each way to name a command, a flag or a shorthand, and exits.
func init() {
	describeCommand("gauntlet", (&app{}).rootCommand())
	os.Exit(0)
}

func describeCommand(path string, cmd *cobra.Command) {
	fmt.Println(path)
	describeFlag := func(flag *pflag.Flag) {
		fmt.Printf("%s --%s %s\n", path, flag.Name, flag.Value.Type())
		if flag.Shorthand != "" {
			fmt.Printf("%s -%s for --%s\n", path, flag.Shorthand, flag.Name)
		}
	}
	cmd.LocalFlags().VisitAll(describeFlag)
	cmd.InheritedFlags().VisitAll(describeFlag)
	for _, sub := range cmd.Commands() {
		for _, name := range append([]string{sub.Name()}, sub.Aliases...) {
			describeCommand(path+" "+name, sub)
		}
	}
}
