from .adapt.like import fit as fit
from .adapt.renaming import rename as rename
from .adapt.static_from_template import check_borrowed as check_borrowed
from .adapt.template_parts import classes_in as classes_in
from .adapt.upgrading import upgrade as upgrade
from .in_place import fill as fill
