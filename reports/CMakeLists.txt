placelab_pytest(report . ${PLACELAB_PYTHON})
