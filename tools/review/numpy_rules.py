"""The rules that propose names for `trust="numpy"`.

They cover ufuncs, pure functions of arrays, and polynomials.
"""

import pytree_plugins as pt

# Some of these exist only in NumPy 1.
_EXCLUDED = [
    # They read or write files, and `load` also unpickles.
    "load loadtxt genfromtxt fromfile fromregex recfromcsv recfromtxt",
    "save savetxt savez savez_compressed",
    # They call a function among their arguments. For `pad` that is its `mode`.
    "apply_along_axis apply_over_axes fromfunction frompyfunc mask_indices pad piecewise",
    "array2string deprecate deprecate_with_doc",
    # They evaluate text, and `bmat` looks its names up among the caller's variables.
    "asmatrix bmat mat safe_eval",
    # They change settings of the whole process, or hand out the functions that those hold.
    "printoptions set_printoptions get_printoptions set_string_function set_numeric_ops",
    "setbufsize seterr seterrcall geterrcall seterrobj geterrobj",
    "add_docstring add_newdoc add_newdoc_ufunc",
    # They import modules, run tests, print, or tell about the machine.
    "test fft.test linalg.test info lookfor source who disp get_include show_config show_runtime",
    # They return memory that was never written, or that belongs to something else.
    "empty empty_like from_dlpack frombuffer nested_iters",
    # They exist to write into an argument, which may be an array that a plugin has checked.
    "copyto fill_diagonal place put put_along_axis putmask",
]

RULES = pt.Allowlist(
    "numpy",
    subclasses={"numpy.polynomial": ["numpy.polynomial._polybase.ABCPolyBase"]},
    functions=["numpy", "numpy.fft", "numpy.linalg"],
    names=["numpy.poly1d"],
    excluding=[f"numpy.{name}" for names in _EXCLUDED for name in names.split()],
)
