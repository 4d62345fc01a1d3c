package docker

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	helperclient "github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
	registrytypes "github.com/docker/docker/api/types/registry"
)

const (
	// helperTimeout bounds a credential helper, which may be waiting for a person to unlock a keychain.
	helperTimeout = 30 * time.Second
	// hubKey is the name under which `docker login` keeps the credential for Docker Hub.
	hubKey = "https://index.docker.io/v1/"
	// tokenUser is the user name with which a helper says that its secret is an identity token.
	tokenUser = "<token>"
)

// findCredential returns what the docker command would send to the registry of an image, which is empty if there is no
// login. The configuration is read each time, since tokens expire. An error quotes neither it nor a helper's output.
func findCredential(ctx context.Context, imageName string) (registrytypes.AuthConfig, error) {
	named, err := reference.ParseNormalizedNamed(imageName)
	if err != nil {
		return registrytypes.AuthConfig{}, nil //nolint:nilerr // The pull reports a bad name.
	}
	key := reference.Domain(named)
	if key == "docker.io" {
		key = hubKey
	}
	file, err := config.Load(os.Getenv(config.EnvOverrideConfigDir))
	if err != nil {
		return registrytypes.AuthConfig{}, fmt.Errorf("%s is unreadable or not valid", file.Filename)
	}

	// The library would run a helper with no way to stop it, so it gets a configuration that has none.
	helper, hasOwnHelper := file.CredentialHelpers[key]
	if !hasOwnHelper {
		helper = file.CredentialsStore
	}
	file.CredentialHelpers = nil
	file.CredentialsStore = ""
	if helper != "" {
		file.AuthConfigs = nil // A helper takes the place of these, but not of DOCKER_AUTH_CONFIG.
	}
	stored, err := file.GetAuthConfig(key)
	if helper != "" && stored.Username == "" {
		return askHelper(ctx, "docker-credential-"+helper, key)
	}
	return registrytypes.AuthConfig{
		ServerAddress: key,
		Username:      stored.Username,
		Password:      stored.Password,
		IdentityToken: stored.IdentityToken,
		RegistryToken: stored.RegistryToken,
	}, err
}

func askHelper(ctx context.Context, program, key string) (registrytypes.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	var command *exec.Cmd
	answer, err := helperclient.Get(func(arguments ...string) helperclient.Program {
		command = exec.CommandContext(ctx, program, arguments...)
		command.WaitDelay = time.Second // A child of the helper may keep its output open.
		return helperProgram{command}
	}, key)
	switch {
	case err == nil && answer.Username == tokenUser:
		return registrytypes.AuthConfig{ServerAddress: key, IdentityToken: answer.Secret}, nil
	case err == nil:
		return registrytypes.AuthConfig{ServerAddress: key, Username: answer.Username, Password: answer.Secret}, nil
	case credentials.IsErrCredentialsNotFound(err):
		return registrytypes.AuthConfig{}, nil
	case ctx.Err() != nil:
		return registrytypes.AuthConfig{}, fmt.Errorf("%s did not answer in time", program)
	case command.Err != nil:
		return registrytypes.AuthConfig{}, fmt.Errorf("%s is not on the PATH", program)
	default:
		return registrytypes.AuthConfig{}, fmt.Errorf("%s failed; docker pull shows why", program)
	}
}

// helperProgram is a credential helper, as the helpers' library runs it.
type helperProgram struct{ *exec.Cmd }

func (p helperProgram) Input(input io.Reader) { p.Stdin = input }

// withoutSecrets takes a credential out of an error. The engine repeats what a registry says, which may quote the request.
func withoutSecrets(err error, credential registrytypes.AuthConfig) error {
	secrets := []string{credential.Password, credential.IdentityToken, credential.RegistryToken}
	if credential.Password != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(credential.Username+":"+credential.Password)))
	}
	for _, secret := range secrets {
		if secret != "" && strings.Contains(err.Error(), secret) {
			err = errors.New(strings.ReplaceAll(err.Error(), secret, "[credential]"))
		}
	}
	return err
}
