package gitlab

import (
	"maps"
	"slices"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

var withVariable = httpkit.With(func(c *call) (string, error) {
	key := c.PathValue("key")
	if _, ok := c.project.variables[key]; !ok {
		return "", httpkit.NotFound("Variable")
	}
	return key, nil
})

func (c *call) variableView(key string) object {
	return object{
		"key":               key,
		"value":             c.project.variables[key],
		"variable_type":     "env_var",
		"protected":         false,
		"masked":            false,
		"environment_scope": "*",
	}
}

func (c *call) listVariables() (any, error) {
	return paged(c, slices.Sorted(maps.Keys(c.project.variables)), c.variableView), nil
}

func (c *call) createVariable() (any, error) {
	key := c.Text("key")
	if _, exists := c.project.variables[key]; exists {
		return nil, httpkit.BadRequest("The key has already been taken")
	}
	if err := checkSlug(key); err != nil {
		return nil, err
	}
	return c.setVariable(key)
}

func (c *call) setVariable(key string) (any, error) {
	c.project.variables[key] = c.Text("value")
	return c.variableView(key), nil
}

func (c *call) deleteVariable(key string) (any, error) {
	delete(c.project.variables, key)
	return nil, nil
}
