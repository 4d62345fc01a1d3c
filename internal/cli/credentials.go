package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
)

func (a *app) credentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "credentials",
		Short:   "Make and revoke a cluster's credentials",
		Example: "  gauntlet credentials init secrets",
	}
	cmd.AddCommand(a.credentialsInitCommand(), a.credentialsIssueCommand(), a.credentialsShowCommand(), a.credentialsRevokeCommand())
	return cmd
}

func (a *app) credentialsInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Make a certificate authority and one file for each role",
		Long: `Makes ca.pem, coordinator.pem, worker.pem, admin.pem and viewer.pem in DIR. It never replaces a file.

Each role's file is all that a host needs, and many hosts can share one. Only ca.pem can sign
more, and no host needs it: keep it somewhere safe.`,
		Example: "  gauntlet credentials init secrets",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := creds.Init(args[0]); err != nil {
				return usagef("%w", err)
			}
			var files []string
			for _, role := range []creds.Role{creds.Coordinator, creds.Worker, creds.Admin, creds.Viewer} {
				files = append(files, creds.File(args[0], role))
			}
			return a.showCredentials(files)
		},
	}
}

func (a *app) credentialsIssueCommand() *cobra.Command {
	var request creds.Request
	var role, out string
	var days uint16
	cmd := &cobra.Command{
		Use:     "issue DIR --role ROLE",
		Short:   "Sign one more file, which can be revoked on its own",
		Example: "  gauntlet credentials issue secrets --role viewer --name dana --days 90 --out dana.pem",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			request.Role, err = creds.ParseRole(role)
			if err != nil {
				return usagef("--role: %w", err)
			}
			if days == 0 || out == "" && strings.ContainsAny(request.Name, `/\`) {
				return usagef("--days must be at least 1, and a --name with a slash needs --out")
			}
			request.Lifetime = time.Duration(days) * 24 * time.Hour
			out = cmp.Or(out, filepath.Join(args[0], strings.TrimSuffix(string(request.Role)+"-"+request.Name, "-")+".pem"))
			if _, err := creds.Issue(args[0], request, out); errors.Is(err, fs.ErrExist) {
				return usagef("%s exists; choose another --name or --out", out)
			} else if err != nil {
				return usagef("%w", err)
			}
			return a.showCredentials([]string{out})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&role, "role", "", "the `role`: coordinator, worker, admin or viewer")
	flags.StringVar(&request.Name, "name", "", "whose credentials they are")
	flags.Uint16Var(&days, "days", 3650, "they expire after `N` days")
	flags.StringVar(&out, "out", "", "the `file` to write (default DIR/ROLE-NAME.pem)")
	return cmd
}

func (a *app) credentialsShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show FILE...",
		Short:   "Print the role, serial number and expiry of credentials",
		Example: "  gauntlet credentials show secrets/worker.pem",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.showCredentials(args) },
	}
}

func (a *app) showCredentials(files []string) error {
	type row struct {
		File    string     `json:"file"`
		Role    creds.Role `json:"role"`
		Name    string     `json:"name"`
		Serial  string     `json:"serial"`
		Expires time.Time  `json:"expires"`
		Cluster string     `json:"cluster"`
	}
	var rows []row
	t := newTable("FILE", "ROLE", "NAME", "SERIAL", "EXPIRES")
	for _, file := range files {
		c, err := creds.Load(file)
		if err != nil {
			return usagef("%w", err)
		}
		rows = append(rows, row{file, c.Role, c.Name, c.Serial, c.Expires, c.Cluster()})
		t.add(file, c.Role, c.Name, c.Serial, c.Expires.Format(time.DateOnly))
	}
	if a.json {
		return printEachJSON(a, rows)
	}
	return t.write(a.stdout)
}

func (a *app) credentialsRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke (FILE | SERIAL)",
		Short:   "Shut a certificate out of the cluster, and cut its open connections",
		Example: "  gauntlet credentials revoke dana.pem --coordinator c1:7400 --credentials admin.pem",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			serial, err := serialOf(args[0])
			if err != nil {
				return usagef("%w", err)
			}
			if _, err := c.Cluster.Revoke(ctx, &pb.RevokeRequest{Serial: serial}); err != nil {
				return err
			}
			a.Notef("The certificate %s is revoked.", serial)
			return nil
		}),
	}
}

func serialOf(fileOrSerial string) (string, error) {
	if _, err := os.Stat(fileOrSerial); err != nil && !strings.ContainsAny(fileOrSerial, "./") {
		return fileOrSerial, nil
	}
	c, err := creds.Load(fileOrSerial)
	if err != nil {
		return "", err
	}
	return c.Serial, nil
}
