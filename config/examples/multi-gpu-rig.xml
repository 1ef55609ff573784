<!-- A rig that only folds. Join a lab with "pleatctl join". -->
<config>
  <user v='Anonymous'/>

  <!-- Outside a slot, an option applies to them all. -->
  <max-temperature v='80'/>
  <core-priority v='normal'/>
  <disable-sleep-when-active v='true'/>

  <!-- To watch it from the home network, choose a password and enable these.
  <allow v='127.0.0.1 192.168.1.0/24'/>
  <password v='choose one'/>
  -->

  <!-- "pleatctl doctor" gives each card's address. Without slots, every card would fold alike. -->
  <slot id='0' type='GPU'>
    <gpu-id v='0000:01:00.0'/>
  </slot>
  <slot id='1' type='GPU'>
    <gpu-id v='0000:02:00.0'/>
    <max-temperature v='72'/> <!-- It sits between the others. -->
  </slot>
  <slot id='2' type='GPU'>
    <gpu-id v='0000:03:00.0'/>
    <schedule v='Mon-Fri 22:00-07:00; Sat,Sun'/> <!-- Loud, so only at night. -->
  </slot>
</config>
