// Command health judges Kubernetes objects as Flux and Argo CD do: with the kstatus library, and
// with the shipped Lua checks in the interpreter that Argo CD embeds.
//
//	kubectl get klamm --output json | health ARGOCD-CM.yaml
//
// It prints "KIND/NAME FLUX ARGO MESSAGE" for each item of the list. The message is Argo CD's.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	lua "github.com/yuin/gopher-lua"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "health:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("name the file with Argo CD's checks, and give a list of objects on standard input")
	}
	file, err := os.ReadFile(os.Args[1])
	if err != nil {
		return err
	}
	var checks struct{ Data map[string]string }
	if err := yaml.Unmarshal(file, &checks); err != nil {
		return err
	}
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(input); err != nil {
		return err
	}
	for _, object := range list.Items {
		name := object.GetKind() + "/" + object.GetName()
		flux, err := status.Compute(&object)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		key := "resource.customizations.health." + object.GroupVersionKind().Group + "_" + object.GetKind()
		argo, err := runCheck(checks.Data[key], object.Object)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", name, key, err)
		}
		fmt.Printf("%s %s %s %q\n", name, flux.Status, argo.RawGetString("status"), argo.RawGetString("message"))
	}
	return nil
}

// runCheck opens only the base library, since Argo CD withholds most others by default.
func runCheck(script string, object map[string]any) (*lua.LTable, error) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetTop(0)
	state.SetGlobal("obj", toLua(state, object))
	if err := state.DoString(script); err != nil {
		return nil, err
	}
	result, isTable := state.Get(-1).(*lua.LTable)
	if !isTable {
		return nil, errors.New("the check is missing, or returns no table")
	}
	return result, nil
}

func toLua(state *lua.LState, value any) lua.LValue {
	switch value := value.(type) {
	case bool:
		return lua.LBool(value)
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		table := state.NewTable()
		for _, item := range value {
			table.Append(toLua(state, item))
		}
		return table
	case map[string]any:
		table := state.NewTable()
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
		return table
	}
	return lua.LNil
}
