/* The web console: static files that are built into the binary and call the REST API like any other client.
 */
#pragma once

#include "server/api/call.h"

/* Takes a GET of "/" or of anything under "/console/". */
void lp_console_serve(lp_call *call);
