"""voisin app."""

from __future__ import annotations

import importlib.util
import sys
import threading
import time

from voisin.cli.common import DEFAULTS, CommonOptions
from voisin.cli.startup import import_scikit_learn
from voisin.errors import VoisinError, install_command
from voisin.locale import language, msg
from voisin.table.write.files import Terminated, unwinding_on_signal


def app(*, port: int = 0, no_browser: bool = False, common: CommonOptions = DEFAULTS) -> None:
    """
    Parameters
    ----------
    port
        The port to listen on. Default: any that is free.
    no_browser
        Only print the address of the page, and do not open it.
    """
    with common.running():
        if importlib.util.find_spec("flask") is None:
            raise VoisinError(
                msg(
                    'The app needs the library Flask, from the extra "app". To install it, run: {command}',
                    command=install_command("flask"),
                )
            )
        import_scikit_learn()
        import webbrowser

        from voisin.app.server import serving

        try:
            with unwinding_on_signal(), serving(port, language(common.lang)) as server:
                common.say(msg("voisin is ready at this address. Keep this window open. Ctrl-C stops it."))
                if common.json:
                    common.print_json({"url": server.address})
                else:
                    print(server.address)
                sys.stdout.flush()
                if not no_browser:
                    # With some browsers, this returns only when they close.
                    threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
                while True:
                    time.sleep(1)
        except (KeyboardInterrupt, Terminated):
            common.say(msg("voisin has stopped, and has removed its temporary files."))
